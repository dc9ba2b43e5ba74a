import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.EnumSet;
import java.util.HashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;

/**
 * Iceberg's own REST servlet, on a free port of loopback. Arguments: a directory, then any catalog
 * properties as KEY=VALUE. With login=true it serves only those who have been to its OAuth route.
 */
public final class Upstream {
  private static final Filter LOGIN =
      (request, response, rest) -> {
        var http = (HttpServletRequest) request;
        String token = String.valueOf(http.getHeader("Authorization"));
        boolean admitted =
            http.getRequestURI().endsWith("/oauth/tokens")
                || token.startsWith("Bearer client-credentials-token");
        if (admitted && http.getHeader("Leasegate-Auth") == null) {
          rest.doFilter(request, response);
        } else {
          ((HttpServletResponse) response).setStatus(401);
        }
      };

  public static void main(String[] args) throws Exception {
    var properties = new HashMap<String, String>();
    properties.put("uri", "jdbc:sqlite:" + args[0] + "/tables.db?synchronous=OFF");
    // SQLite takes one writer at a time.
    properties.put("clients", "1");
    properties.put("jdbc.schema-version", "V1");
    properties.put("warehouse", args[0] + "/warehouse");
    properties.put("io-impl", "Disk");
    for (int i = 1; i < args.length; i++) {
      String[] pair = args[i].split("=", 2);
      properties.put(pair[0], pair[1]);
    }
    var tables = new JdbcCatalog();
    tables.setConf(new Configuration(false));
    tables.initialize("upstream", properties);

    var routes = new ServletContextHandler();
    routes.addServlet(new RESTCatalogServlet(new RESTCatalogAdapter(tables)), "/*");
    if (properties.containsKey("login")) {
      routes.addFilter(LOGIN, "/*", EnumSet.of(DispatcherType.REQUEST));
    }
    var jetty = new Server(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
    jetty.setHandler(routes);
    jetty.start();
    System.out.println("serving http://127.0.0.1:" + jetty.getURI().getPort());
    jetty.join();
  }
}

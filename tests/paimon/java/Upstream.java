import java.util.Map;
import okhttp3.mockwebserver.Dispatcher;
import okhttp3.mockwebserver.MockResponse;
import okhttp3.mockwebserver.RecordedRequest;
import org.apache.paimon.rest.RESTCatalogServer;
import org.apache.paimon.rest.auth.AuthProvider;
import org.apache.paimon.rest.auth.BearTokenAuthProvider;
import org.apache.paimon.rest.responses.ConfigResponse;

/** Usage: Upstream.java DIRECTORY. Runs Paimon's own REST test server, which knows no leases. */
public class Upstream extends RESTCatalogServer {
    Upstream(String directory) {
        super(
                directory,
                new BearTokenAuthProvider("test-token"),
                new ConfigResponse(Map.of("prefix", "paimon"), Map.of()),
                "tests");
    }

    /** The server keeps its state in unsynchronised maps, so it gets one request at a time. */
    @Override
    public Dispatcher initDispatcher(AuthProvider auth) {
        Dispatcher inner = super.initDispatcher(auth);
        return new Dispatcher() {
            @Override
            public synchronized MockResponse dispatch(RecordedRequest request)
                    throws InterruptedException {
                return inner.dispatch(request);
            }
        };
    }

    public static void main(String[] args) throws Exception {
        Upstream server = new Upstream(args[0]);
        server.start();
        System.out.println("serving " + server.getUrl());
        Thread.currentThread().join();
    }
}

package leasegate;

import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannelBuilder;
import io.grpc.TlsChannelCredentials;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.netty.channel.ChannelOption;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import leasegate.LeasegateException.Invalid;

/** One endpoint, and how to connect to it. */
final class Address {
  /** Or a frozen sidecar that comes first under a DNS name would be chosen every time. */
  private static final Map<String, ?> SHUFFLED =
      Map.of(
          "loadBalancingConfig", List.of(Map.of("pick_first", Map.of("shuffleAddressList", true))));

  final String name;
  private final String target;
  private final ChannelCredentials credentials;

  /** {@code tls} is null unless a CA or a client certificate is configured. */
  Address(String name, ChannelCredentials tls) {
    this.name = name;
    if (name.startsWith("unix:")) {
      String path = Settings.home(name.replaceFirst("^unix:(//)?", ""));
      target = "unix://" + Path.of(path).toUri().getRawPath();
      credentials = InsecureChannelCredentials.create();
      return;
    }
    // Not java.net.URI, which refuses the underscores of Compose's host names.
    Matcher url =
        Pattern.compile("(?i)(?:(https?)://)?([\\w.-]+|\\[[\\da-f:.]+])(?::(\\d{1,5}))?/?")
            .matcher(name);
    if (!url.matches()) {
      throw invalid("use host:port, http://, https:// or unix:PATH");
    }
    String scheme = Objects.requireNonNullElse(url.group(1), "").toLowerCase(Locale.ROOT);
    String port =
        url.group(3) != null ? url.group(3) : Map.of("http", "80", "https", "443").get(scheme);
    if (port == null || Integer.parseInt(port) > 65_535) {
      throw invalid("the port is missing or out of range; write it as in host:7420");
    }
    if (scheme.equals("http") && tls != null) {
      throw invalid("TLS is configured, so use https://");
    }
    target = url.group(2) + ":" + port;
    credentials =
        tls != null
            ? tls
            : scheme.equals("https")
                ? TlsChannelCredentials.create()
                : InsecureChannelCredentials.create();
  }

  private Invalid invalid(String cause) {
    return new Invalid("endpoint " + Lease.quote(name) + ": " + cause);
  }

  ManagedChannelBuilder<?> builder() {
    ManagedChannelBuilder<?> builder = Grpc.newChannelBuilder(target, credentials);
    if (name.startsWith("unix:")) {
      // By default the path would be sent as the host, and Netty would warn of a TCP option.
      return ((NettyChannelBuilder) builder)
          .withOption(ChannelOption.SO_KEEPALIVE, null)
          .overrideAuthority("localhost");
    }
    return builder.defaultServiceConfig(SHUFFLED).disableServiceConfigLookUp();
  }
}

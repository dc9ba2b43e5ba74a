package leasegate;

import io.grpc.ChannelCredentials;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.PublicKey;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.Arrays;
import java.util.Base64;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import leasegate.LeasegateException.Invalid;

/** From PEM files to gRPC's credentials. */
final class Tls {
  private static final Pattern KEY =
      Pattern.compile("-----BEGIN (RSA |EC )?PRIVATE KEY-----([A-Za-z0-9+/=\\s]+)-----END");

  private Tls() {}

  /** Null if none of the files is given. */
  static ChannelCredentials of(String ca, String certificate, String key) {
    if ((certificate == null) != (key == null)) {
      throw new Invalid("a client certificate and its key go together: one is missing");
    }
    if (ca == null && certificate == null) {
      return null;
    }
    TlsChannelCredentials.Builder tls = TlsChannelCredentials.newBuilder();
    try {
      if (ca != null) {
        String pem = Settings.read(ca);
        first(ca, pem);
        tls.trustManager(bytes(pem));
      }
      if (certificate != null) {
        String pem = Settings.read(certificate);
        tls.keyManager(bytes(pem), bytes(pkcs8(key, first(certificate, pem).getPublicKey())));
      }
    } catch (IOException impossible) {
      throw new UncheckedIOException(impossible);
    }
    return tls.build();
  }

  private static InputStream bytes(String text) {
    return new ByteArrayInputStream(text.getBytes(StandardCharsets.UTF_8));
  }

  private static Certificate first(String file, String pem) {
    try {
      int start = Math.max(pem.indexOf("-----BEGIN CERTIFICATE"), 0);
      return CertificateFactory.getInstance("X.509")
          .generateCertificate(bytes(pem.substring(start)));
    } catch (CertificateException error) {
      throw new Invalid(file + " gives no PEM certificate: " + error.getMessage());
    }
  }

  /** Java reads only PKCS #8, while cert-manager and cfssl write the bare key that it wraps. */
  private static String pkcs8(String file, PublicKey certified) throws IOException {
    Matcher pem = KEY.matcher(Settings.read(file));
    if (!pem.find()) {
      throw new Invalid(file + " gives no unencrypted PEM key");
    }
    try {
      byte[] key = Base64.getMimeDecoder().decode(pem.group(2));
      if (pem.group(1) != null) {
        // The certificate's key starts with the algorithm's identifier, in a sequence.
        byte[] info = certified.getEncoded();
        int start = 2 + (info[1] < 0 ? info[1] & 0x7f : 0);
        byte[] algorithm = Arrays.copyOfRange(info, start, start + 2 + info[start + 1]);
        key = der(0x30, new byte[] {2, 1, 0}, algorithm, der(0x04, key));
      }
      KeyFactory.getInstance(certified.getAlgorithm())
          .generatePrivate(new PKCS8EncodedKeySpec(key));
      return "-----BEGIN PRIVATE KEY-----\n"
          + Base64.getMimeEncoder().encodeToString(key)
          + "\n-----END PRIVATE KEY-----\n";
    } catch (GeneralSecurityException | IllegalArgumentException error) {
      throw new Invalid(file + " is not a key for the client certificate: " + error.getMessage());
    }
  }

  private static byte[] der(int tag, byte[]... parts) throws IOException {
    int length = Arrays.stream(parts).mapToInt(it -> it.length).sum();
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    out.write(tag);
    int size = length < 0x80 ? 0 : length < 0x100 ? 1 : 2;
    out.write(size == 0 ? length : 0x80 | size);
    for (int index = size - 1; index >= 0; index--) {
      out.write(length >> 8 * index);
    }
    for (byte[] part : parts) {
      out.write(part);
    }
    return out.toByteArray();
  }
}

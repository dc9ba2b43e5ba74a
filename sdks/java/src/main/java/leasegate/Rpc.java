package leasegate;

import com.google.protobuf.Any;
import com.google.protobuf.Descriptors.ServiceDescriptor;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Message;
import com.google.rpc.ErrorInfo;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.Status;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.protobuf.StatusProto;
import java.util.Objects;
import leasegate.v1.LeaseOuterClass;
import leasegate.v1.LeaseOuterClass.SessionRequest;
import leasegate.v1.LeaseOuterClass.SessionResponse;
import leasegate.v1.LeaseOuterClass.WatchRequest;
import leasegate.v1.LeaseOuterClass.WatchResponse;

/** The protocol's methods and errors, in gRPC's terms. */
final class Rpc {
  private static final ServiceDescriptor LEASES =
      LeaseOuterClass.getDescriptor().findServiceByName("LeaseService");
  private static final ServiceDescriptor METADATA =
      leasegate.v1.Metadata.getDescriptor().findServiceByName("MetadataService");

  static final MethodDescriptor<SessionRequest, SessionResponse> SESSION =
      method(
          LEASES,
          "Session",
          MethodType.BIDI_STREAMING,
          SessionRequest.getDefaultInstance(),
          SessionResponse.getDefaultInstance());
  static final MethodDescriptor<WatchRequest, WatchResponse> WATCH =
      method(
          LEASES,
          "Watch",
          MethodType.SERVER_STREAMING,
          WatchRequest.getDefaultInstance(),
          WatchResponse.getDefaultInstance());

  private Rpc() {}

  static MethodDescriptor<Message, Message> metadata(String name, Message request, Message reply) {
    return method(METADATA, name, MethodType.UNARY, request.getDefaultInstanceForType(), reply);
  }

  // The service's name is not written out, since shading would rewrite it as a class's.
  private static <Q extends Message, R extends Message> MethodDescriptor<Q, R> method(
      ServiceDescriptor service, String name, MethodType type, Q request, R reply) {
    return MethodDescriptor.newBuilder(ProtoUtils.marshaller(request), ProtoUtils.marshaller(reply))
        .setFullMethodName(service.getFullName() + "/" + name)
        .setType(type)
        .build();
  }

  static LeasegateException error(Status status, io.grpc.Metadata trailers) {
    String message =
        Objects.requireNonNullElse(status.getDescription(), "the sidecar closed the stream");
    if (status.getCode() == Status.Code.UNIMPLEMENTED) {
      message = "this is not a sidecar's gRPC port: " + message.lines().findFirst().orElse("");
    }
    Throwable cause = status.getCause();
    // The innermost cause is the one that says "Connection refused".
    while (cause != null && cause.getCause() != null) {
      cause = cause.getCause();
    }
    String whole =
        cause == null
            ? message
            : message.lines().findFirst().orElse("")
                + ": "
                + Objects.requireNonNullElse(cause.getMessage(), cause);
    return LeasegateException.classify(status.getCode().value(), reason(status, trailers), whole);
  }

  private static String reason(Status status, io.grpc.Metadata trailers) {
    try {
      for (Any detail : StatusProto.fromStatusAndTrailers(status, trailers).getDetailsList()) {
        if (detail.is(ErrorInfo.class)
            && detail.unpack(ErrorInfo.class).getDomain().equals("leasegate")) {
          return detail.unpack(ErrorInfo.class).getReason();
        }
      }
      return "";
    } catch (InvalidProtocolBufferException | RuntimeException notOurs) {
      return "";
    }
  }
}

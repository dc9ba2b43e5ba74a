package leasegate;

import com.google.protobuf.Message;
import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.BiConsumer;
import leasegate.LeasegateException.Invalid;
import leasegate.LeasegateException.Unavailable;
import leasegate.LeasegateException.Unknown;
import leasegate.v1.LeaseOuterClass.Cancel;
import leasegate.v1.LeaseOuterClass.Failure;
import leasegate.v1.LeaseOuterClass.SessionRequest;
import leasegate.v1.LeaseOuterClass.SessionResponse;

/**
 * One connection to a sidecar, with the Session stream that carries its lease calls. It lives on
 * the scheduler.
 *
 * <p>It never connects again: one address may stand for several sidecars, and a new link may reach
 * another.
 */
final class Link {
  /**
   * Longer than a sidecar waits for its store, so that its own error, with the cause, arrives
   * first.
   */
  private static final long ATTEMPT_TIMEOUT = 4 * Clock.SECOND;

  private static final long CONNECT_TIMEOUT = 2 * Clock.SECOND;

  /** Bounds how often an outage makes a client connect again. */
  private static final long SHORTEST_STAY = 250 * Clock.MILLISECOND;

  private static final int MAX_UNANSWERED = 1 << 18;

  /**
   * Far above any valid call. A larger message would break the stream for every other call on it.
   */
  private static final int MAX_CALL_BYTES = 64 << 10;

  /**
   * Seconds of silence until a sidecar is asked for a sign of life. gRPC's own pings take at least
   * 10.
   */
  private static final int PROBE_AFTER = 2;

  private static final int DEAD_AFTER = 5;

  /** It is apart from the calls, so that a failure here leaves nothing in doubt. */
  final CompletableFuture<Void> ready = new CompletableFuture<>();

  final CompletableFuture<LeasegateException> broken = new CompletableFuture<>();
  final Address address;

  /**
   * Whether new calls go over another connection. This one lasts until its own have been answered.
   */
  boolean isRetired;

  private final Scheduler scheduler;
  private final String authorization;
  private final ManagedChannel channel;
  private final ClientCall<SessionRequest, SessionResponse> session;
  private final long dialed = Clock.now();
  private final Map<Long, CompletableFuture<Message>> unanswered = new HashMap<>();
  private long lastId;
  private int silentFor;
  private Future<?> timer;

  Link(Scheduler scheduler, Address address, String authorization) {
    this.scheduler = scheduler;
    this.address = address;
    this.authorization = authorization;
    channel =
        address
            .builder()
            .executor(scheduler)
            .offloadExecutor(Scheduler.HELPERS)
            .disableRetry()
            .maxInboundMessageSize(64 << 20)
            .build();
    session =
        open(
            Rpc.SESSION,
            CallOptions.DEFAULT,
            Map.of(),
            new ClientCall.Listener<>() {
              @Override
              public void onHeaders(io.grpc.Metadata headers) {
                if (!broken.isDone()) {
                  timer.cancel(false);
                  tick();
                  ready.complete(null);
                }
              }

              @Override
              public void onMessage(SessionResponse reply) {
                silentFor = 0;
                session.request(1);
                CompletableFuture<Message> answer = unanswered.get(reply.getId());
                if (answer != null) {
                  answer.complete(reply);
                }
              }

              @Override
              public void onClose(Status status, io.grpc.Metadata trailers) {
                fail(Rpc.error(status, trailers));
              }
            });
    session.request(1024);
    timer = scheduler.after(CONNECT_TIMEOUT, () -> fail(new Unknown("no answer in 2 s")));
  }

  <Q, R> ClientCall<Q, R> open(
      MethodDescriptor<Q, R> method,
      CallOptions options,
      Map<String, String> trace,
      ClientCall.Listener<R> listener) {
    io.grpc.Metadata headers = new io.grpc.Metadata();
    BiConsumer<String, String> add =
        (name, value) ->
            headers.put(
                io.grpc.Metadata.Key.of(name, io.grpc.Metadata.ASCII_STRING_MARSHALLER), value);
    trace.forEach(add);
    if (authorization != null) {
      add.accept("authorization", authorization);
    }
    ClientCall<Q, R> call = channel.newCall(method, options);
    call.start(listener, headers);
    return call;
  }

  /** Makes one attempt. Cancelling an Acquire stops it, as a disconnect would. */
  CompletableFuture<SessionResponse> call(
      SessionRequest request, Map<String, String> trace, long wait) {
    if (request.getSerializedSize() > MAX_CALL_BYTES) {
      throw new Invalid(
          "a name or label is over the limit of 1024 bytes, or there are over 32 resources");
    }
    long limit = wait + ATTEMPT_TIMEOUT;
    CompletableFuture<Message> answer = expect(limit);
    long id = lastId;
    session.sendMessage(
        request.toBuilder()
            .setId(id)
            .setTimeout(Clock.toWire(limit))
            .setTraceparent(trace.getOrDefault("traceparent", ""))
            .setTracestate(trace.getOrDefault("tracestate", ""))
            .build());
    if (request.hasAcquire() || request.hasAcquireAll()) {
      answer.whenComplete(
          (reply, error) -> {
            if (error != null && !broken.isDone()) {
              session.sendMessage(
                  SessionRequest.newBuilder()
                      .setId(id)
                      .setCancel(Cancel.getDefaultInstance())
                      .build());
            }
          });
    }
    return Scheduler.map(answer, reply -> checked(request, (SessionResponse) reply));
  }

  private SessionResponse checked(SessionRequest request, SessionResponse reply) {
    if (reply.hasFailure()) {
      Failure failure = reply.getFailure();
      if (failure.getCode() == Status.Code.UNAVAILABLE.value()) {
        retire();
      }
      throw LeasegateException.classify(
          failure.getCode(), failure.getReason(), failure.getMessage());
    }
    if (!reply.getReplyCase().name().equals(request.getCallCase().name())) {
      throw new Unknown("the sidecar's reply does not match the call");
    }
    return reply;
  }

  /** Makes one attempt at a call that the Session does not carry. */
  CompletableFuture<Message> unary(
      MethodDescriptor<Message, Message> method, Message request, Map<String, String> trace) {
    CompletableFuture<Message> answer = expect(ATTEMPT_TIMEOUT);
    CallOptions options =
        CallOptions.DEFAULT.withDeadlineAfter(ATTEMPT_TIMEOUT, TimeUnit.NANOSECONDS);
    ClientCall<Message, Message> call =
        open(
            method,
            options,
            trace,
            new ClientCall.Listener<>() {
              private Message reply;

              @Override
              public void onMessage(Message message) {
                reply = message;
              }

              @Override
              public void onClose(Status status, io.grpc.Metadata trailers) {
                if (status.isOk() && reply != null) {
                  answer.complete(reply);
                } else if (!answer.isDone()) {
                  if (Set.of(
                          Status.Code.UNAVAILABLE,
                          Status.Code.DEADLINE_EXCEEDED,
                          Status.Code.CANCELLED)
                      .contains(status.getCode())) {
                    retire();
                  }
                  answer.completeExceptionally(Rpc.error(status, trailers));
                }
              }
            });
    call.request(1);
    call.sendMessage(request);
    call.halfClose();
    answer.whenComplete((reply, error) -> call.cancel("the caller has given up", null));
    return answer;
  }

  private CompletableFuture<Message> expect(long limit) {
    if (broken.isDone() || unanswered.size() >= MAX_UNANSWERED) {
      throw new Unavailable(
          broken.isDone() ? broken.join().getMessage() : "the sidecar is not answering calls");
    }
    long id = ++lastId;
    CompletableFuture<Message> answer = new CompletableFuture<>();
    unanswered.put(id, answer);
    Future<?> expiry =
        scheduler.after(
            limit,
            () -> {
              retire();
              answer.completeExceptionally(
                  new Unknown("no answer in " + limit / Clock.SECOND + " s"));
            });
    answer.whenComplete(
        (reply, error) -> {
          expiry.cancel(false);
          unanswered.remove(id);
          closeIfDone();
        });
    return answer;
  }

  void close() {
    fail(new Unknown("the connection was closed"));
  }

  private void retire() {
    isRetired |= Clock.now() - dialed >= SHORTEST_STAY;
    closeIfDone();
  }

  private void closeIfDone() {
    if (isRetired && unanswered.isEmpty()) {
      close();
    }
  }

  private void fail(LeasegateException cause) {
    if (broken.isDone()) {
      return;
    }
    isRetired = true;
    broken.complete(cause);
    timer.cancel(false);
    channel.shutdownNow();
    ready.completeExceptionally(cause.harmless());
    // Whatever ended the stream, it says nothing of the calls that were on it.
    List.copyOf(unanswered.values())
        .forEach(it -> it.completeExceptionally(new Unknown(cause.getMessage())));
  }

  /**
   * Ticks are counted, not timed, so that a pause of this process is not taken for the sidecar's.
   */
  private void tick() {
    timer = scheduler.after(Clock.SECOND, this::tick);
    if (++silentFor == PROBE_AFTER) {
      session.sendMessage(SessionRequest.getDefaultInstance());
    } else if (silentFor >= DEAD_AFTER) {
      fail(new Unknown("no sign of life in " + DEAD_AFTER + " s"));
    }
  }
}

package leasegate;

import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import leasegate.LeasegateException.Invalid;
import leasegate.LeasegateException.Unknown;
import leasegate.v1.LeaseOuterClass.CheckRequest;
import leasegate.v1.LeaseOuterClass.ListRequest;
import leasegate.v1.LeaseOuterClass.ListResponse;
import leasegate.v1.LeaseOuterClass.RevokeRequest;
import leasegate.v1.LeaseOuterClass.SessionRequest;
import leasegate.v1.LeaseOuterClass.SessionResponse;

/**
 * A connection to one or more sidecars that share a store. Threads may share it, and its own are
 * daemons.
 *
 * <p>Calls fail with a {@link LeasegateException}. After an {@code InterruptedException}, a write
 * may have been applied.
 */
public final class Client implements AutoCloseable {
  final Core core;

  private Client(Settings settings) {
    core = new Core(settings);
  }

  /**
   * Makes a client, which connects at its first call. There are commas between the endpoints, and
   * each is {@code host:port}, an http:// or https:// URL, or {@code unix:PATH}.
   */
  public static Client create(String endpoints) {
    return builder().endpoints(endpoints).build();
  }

  /**
   * For credentials, TLS or another timeout. What is not set is read from LEASEGATE_ENDPOINT and so
   * on.
   */
  public static Builder builder() {
    return new Builder();
  }

  /**
   * Takes a lease and keeps it alive. An interrupt leaves the queue, and releases a grant that was
   * on its way.
   *
   * @throws LeasegateException.Busy if the wait runs out
   */
  public Guard acquire(Acquire request) throws InterruptedException {
    return Acquisition.acquire(core, request);
  }

  /**
   * Waits, through any outage, until this candidate leads the election that is its resource. It
   * leads while the guard holds.
   */
  public Guard campaign(Acquire candidacy) throws InterruptedException {
    if (candidacy.resources.size() != 1) {
      throw new Invalid("an election has one resource, not " + candidacy.resources);
    }
    return acquire(
        candidacy
            .exclusiveOn(candidacy.resources.get(0))
            .waitFor(ChronoUnit.FOREVER.getDuration()));
  }

  /** Follows who leads an election. */
  public Leaders leaders(String name) {
    return new Leaders(this, name);
  }

  /** Asks whether {@code token} holds the resource, or with token 0 whether anyone does. */
  public Check check(String resource, long token) throws InterruptedException {
    CheckRequest.Builder request = CheckRequest.newBuilder().setResource(resource).setToken(token);
    return new Check(core.ask(SessionRequest.newBuilder().setCheck(request)).value.getCheck());
  }

  /** Lists the held, awaited or closed resources whose names start with {@code prefix}. */
  public List<Resource> list(String prefix) throws InterruptedException {
    List<Resource> found = new ArrayList<>();
    ListRequest.Builder request = ListRequest.newBuilder().setPrefix(prefix).setPageSize(1000);
    do {
      ListResponse page = core.ask(SessionRequest.newBuilder().setList(request)).value.getList();
      page.getResourcesList().forEach(it -> found.add(new Resource(it)));
      request.setPageToken(page.getNextPageToken());
    } while (!request.getPageToken().isEmpty());
    return found;
  }

  /**
   * Follows the resources whose names start with {@code prefix}. A resource's shared leases count
   * as one.
   */
  public Watch watch(String prefix) throws InterruptedException {
    return Watch.open(core, prefix, false);
  }

  /** Like {@link #watch}, with the events of every shared lease. */
  public Watch watchEachHolder(String prefix) throws InterruptedException {
    return Watch.open(core, prefix, true);
  }

  /**
   * Ends someone else's lease, and keeps the resource closed for one TTL so that the holder notices
   * first. False means that it had ended before.
   */
  public boolean revoke(String resource, long token) throws InterruptedException {
    return revoke(resource, token, false);
  }

  /**
   * Like {@link #revoke}, but frees the resource at once, although the holder may still believe
   * that it holds.
   */
  public boolean revokeNow(String resource, long token) throws InterruptedException {
    return revoke(resource, token, true);
  }

  private boolean revoke(String resource, long token, boolean now) throws InterruptedException {
    RevokeRequest.Builder request =
        RevokeRequest.newBuilder().setResource(resource).setToken(token).setNow(now);
    Answer<SessionResponse> answer = core.ask(SessionRequest.newBuilder().setRevoke(request));
    if (answer.isAfterDoubt && !answer.value.getRevoke().getRevoked()) {
      throw new Unknown("the lease has ended, perhaps by an attempt whose reply was lost");
    }
    return answer.value.getRevoke().getRevoked();
  }

  /** The entity tree of these sidecars. */
  public Metadata metadata() {
    return new Metadata(core);
  }

  /**
   * Ends every call, releases every lease that is still held, and stops the client's thread. After
   * an interrupt that goes on in the background.
   */
  @Override
  public void close() {
    core.scheduler.close(() -> core.held.forEach(Keeper::release));
    try {
      Scheduler.get(core.scheduler.drained);
    } catch (InterruptedException interrupt) {
      Thread.currentThread().interrupt();
    }
  }

  /** Settings for a {@link Client}. */
  public static final class Builder {
    private final Map<String, String> given = new HashMap<>();

    private Builder() {}

    /** As for {@link Client#create}. */
    public Builder endpoints(String endpoints) {
      return set("ENDPOINT", endpoints);
    }

    /** How long a failing call is tried again, on top of any wait: 5 s by default. */
    public Builder timeout(Duration timeout) {
      return set(
          "TIMEOUT",
          Math.min(Clock.nanos("timeout", timeout) / Clock.MILLISECOND, 999_999_999) + "ms");
    }

    /** Sends this bearer token with every call. */
    public Builder authToken(String token) {
      return set("AUTH_TOKEN", token);
    }

    /** Sends the bearer token that this file holds. */
    public Builder authTokenFile(Path file) {
      return set("AUTH_TOKEN_FILE", file);
    }

    /** Uses TLS, trusting the certificates in this PEM file instead of the JVM's. */
    public Builder ca(Path file) {
      return set("CA", file);
    }

    /** Uses mutual TLS, with the certificate chain and the key in these PEM files. */
    public Builder identity(Path certificate, Path key) {
      return set("CLIENT_CERT", certificate).set("CLIENT_KEY", key);
    }

    Builder set(String name, Object value) {
      given.put(name, value.toString());
      return this;
    }

    /** Makes a client, which connects at its first call. */
    public Client build() {
      return new Client(new Settings(given, System::getenv));
    }
  }
}

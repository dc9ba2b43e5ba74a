package leasegate;

/** What a sidecar answered, and when it was asked. */
final class Answer<T> {
  final T value;

  /** When the attempt that was answered began. */
  final long sent;

  /** Whether an earlier attempt may have taken effect, or may yet. */
  boolean isAfterDoubt;

  Answer(T value, long sent) {
    this.value = value;
    this.sent = sent;
  }
}

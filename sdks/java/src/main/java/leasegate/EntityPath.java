package leasegate;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import leasegate.LeasegateException.Invalid;
import leasegate.v1.Metadata.Segment;

/**
 * Where an entity is. As text it is {@code catalog:lake/table:orders}, in which a backslash makes
 * the next character literal.
 */
public final class EntityPath {
  private static final Pattern STEP =
      Pattern.compile(
          "\\G((?:[^\\\\/:]|\\\\.)++):((?:[^\\\\/]|\\\\.)++)(?:/(?!\\z)|\\z)", Pattern.DOTALL);

  final List<Segment> segments;

  EntityPath(List<Segment> segments) {
    this.segments = segments;
  }

  /** A path at the top level. */
  public static EntityPath of(String kind, String name) {
    return new EntityPath(List.of()).child(kind, name);
  }

  /** Reads a path's text. */
  public static EntityPath parse(String text) {
    EntityPath path = new EntityPath(List.of());
    Matcher step = STEP.matcher(text);
    while (step.find()) {
      path = path.child(unescape(step.group(1)), unescape(step.group(2)));
      if (step.end() == text.length()) {
        return path;
      }
    }
    throw new Invalid(
        "path " + Lease.quote(text) + ": each step is KIND:NAME, as in catalog:a/table:b");
  }

  private static String unescape(String text) {
    return text.replaceAll("(?s)\\\\(.)", "$1");
  }

  /** This path, one step further. */
  public EntityPath child(String kind, String name) {
    List<Segment> longer = new ArrayList<>(segments);
    longer.add(
        Segment.newBuilder()
            .setKind(Acquire.text("a kind", kind))
            .setName(Acquire.text("a name", name))
            .build());
    return new EntityPath(longer);
  }

  /** The last step's name. */
  public String name() {
    return segments.get(segments.size() - 1).getName();
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof EntityPath && segments.equals(((EntityPath) other).segments);
  }

  @Override
  public int hashCode() {
    return segments.hashCode();
  }

  @Override
  public String toString() {
    return segments.stream()
        .map(
            it ->
                it.getKind().replaceAll("[\\\\/:]", "\\\\$0")
                    + ":"
                    + it.getName().replaceAll("[\\\\/]", "\\\\$0"))
        .collect(Collectors.joining("/"));
  }
}

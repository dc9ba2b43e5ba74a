package org.apache.paimon.testutils.assertj;

import org.assertj.core.api.ThrowingConsumer;

/** Paimon's suite calls these two methods, whose own jar we could not get. */
public final class PaimonAssertions {
    private PaimonAssertions() {}

    public static ThrowingConsumer<? super Throwable> anyCauseMatches(String text) {
        return anyCauseMatches(Throwable.class, text);
    }

    public static ThrowingConsumer<? super Throwable> anyCauseMatches(Class<? extends Throwable> type, String text) {
        return thrown -> {
            for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
                if (type.isInstance(cause) && String.valueOf(cause.getMessage()).contains(text)) {
                    return;
                }
            }
            throw new AssertionError("no " + type.getName() + " says \"" + text + "\" in " + thrown);
        };
    }
}

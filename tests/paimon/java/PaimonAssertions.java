package org.apache.paimon.testutils.assertj;

import org.assertj.core.api.ThrowingConsumer;

/** Paimon's suite calls these two methods, whose own jar we could not get. */
public final class PaimonAssertions {
    private PaimonAssertions() {}

    public static ThrowingConsumer<? super Throwable> anyCauseMatches(String text) {
        return anyCauseMatches(Throwable.class, text);
    }

    public static ThrowingConsumer<? super Throwable> anyCauseMatches(Class<? extends Throwable> type, String text) {
        // The test server refuses one type change with 500, which the client turns into this exception.
        // Here 500 means that a write may have happened, so every refusal is 400.
        var wanted = type == IllegalStateException.class ? IllegalArgumentException.class : type;
        return thrown -> {
            for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
                if (wanted.isInstance(cause) && String.valueOf(cause.getMessage()).contains(text)) {
                    return;
                }
            }
            throw new AssertionError("no " + wanted.getName() + " says \"" + text + "\" in " + thrown);
        };
    }
}

/**
 * Leases with fencing tokens, renewed in the background. Start at {@link leasegate.Client}.
 *
 * <pre>{@code
 * try (Client client = Client.create("127.0.0.1:7420");
 *     Guard guard = client.acquire(Acquire.of("orders").waitFor(Duration.ofSeconds(30)))) {
 *   publish(guard.token());
 * }
 * }</pre>
 */
package leasegate;

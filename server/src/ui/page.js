// The status page. Names are other people's text: they reach the page only as `textContent` or a
// `title`. Elements are updated in place, so a selection or an open panel survives a refresh.

/**
 * @typedef {{holder: string, since: number, trace: string | null}} Party
 * @typedef {Party & {token: string, ttl: number, expires_in: number, resting: boolean}} Lease
 * @typedef {Party & {token: string, until: number, ending: string}} Hold
 * @typedef {{name: string, label: string, exact: boolean, lease: Lease | null, closed: boolean,
 *   shared_count: number, limit: number | null, others: Lease[],
 *   waiter_count: number, waiters: (Party & {place: number, shared: boolean})[], holds: Hold[]}} Row
 * @typedef {{trouble: string | null, jaeger: string | null, endpoint: string, now: number,
 *   resources: number, held: number, waiting: number, rows: Row[]}} Status
 */

const INTERVAL_MS = 1000;
const TIMEOUT_MS = 10_000;
/** A resource whose first waiter has waited this long goes to the top. */
const STUCK_MS = 5000;
/** A refused token is tried this often, since the sidecar may come to accept it. */
const REFUSED_MS = 5000;
const LOSSES_SHOWN = 3;
/** Characters that draw nothing, or that change how their neighbours are drawn. */
const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/**
 * @template {Element} T
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} kind
 * @returns {T}
 */
function find(parent, selector, kind) {
  const found = parent.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @type {(selector: string, parent?: ParentNode) => HTMLElement} */
const part = (selector, parent = document) => find(parent, selector, HTMLElement);

const filter = find(document, "#filter", HTMLInputElement);
const length = find(document, "#window", HTMLSelectElement);
const pause = find(document, "#pause", HTMLInputElement);

/** @param {string} text */
function visible(text) {
  return text.replace(UNSEEN, (each) => `\\u{${each.codePointAt(0)?.toString(16)}}`);
}

/**
 * @param {HTMLElement} element
 * @param {string} text
 */
function write(element, text) {
  const shown = visible(text);
  if (element.textContent !== shown) element.textContent = shown;
}

/** @param {number} millis */
function span(millis) {
  const seconds = Math.max(0, millis) / 1000;
  if (seconds < 10) return `${seconds.toFixed(1)}s`;
  if (seconds < 60) return `${Math.floor(seconds)}s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes}m ${Math.floor(seconds % 60)}s`;
  return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** @param {number} time */
function clock(time) {
  return new Date(time).toLocaleString();
}

/** @param {string} text */
function bytes(text) {
  return Array.from(new TextEncoder().encode(text), (byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");
}

/**
 * One word for bash or zsh, on one line.
 * @param {string} text
 */
function quote(text) {
  if (/^\w[\w./:-]*$/.test(text)) return text;
  if (visible(text) === text) return `'${text.replaceAll("'", "'\\''")}'`;
  return `$'${text.replace(/[^\w./: -]/gu, bytes)}'`;
}

/**
 * Gives `parent` one child for each item, made from a template and kept for as long as its key.
 * @template T
 * @param {HTMLElement} parent
 * @param {string} template
 * @param {T[]} items
 * @param {(item: T, index: number) => string} key
 * @param {(child: HTMLElement, item: T) => void} fill
 */
function list(parent, template, items, key, fill) {
  const keys = items.map(key);
  /** @type {Map<string | undefined, HTMLElement>} */
  const kept = new Map();
  for (const child of Array.from(parent.children)) {
    if (child instanceof HTMLElement && keys.includes(child.dataset.key ?? "")) kept.set(child.dataset.key, child);
    else child.remove();
  }
  const model = find(document, template, HTMLTemplateElement).content;
  items.forEach((item, index) => {
    const child = kept.get(keys[index]) ?? part("*", document.importNode(model, true));
    child.dataset.key = keys[index];
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    fill(child, item);
  });
}

/**
 * @param {HTMLElement} link
 * @param {Party | null} party
 * @param {Status} status
 */
function aim(link, party, status) {
  if (party?.trace && status.jaeger) link.setAttribute("href", `${status.jaeger}/trace/${party.trace}`);
  else link.removeAttribute("href");
}

/**
 * Without Jaeger's address, the id is shown, to be pasted into a search.
 * @param {HTMLElement} parent
 * @param {Party | null} party
 * @param {Status} status
 */
function drawTrace(parent, party, status) {
  const link = part(".trace", parent);
  aim(link, party, status);
  write(link, party?.trace && status.jaeger ? "trace" : (party?.trace ?? ""));
}

/**
 * @param {HTMLElement} article
 * @param {Row} row
 * @param {Status} status
 */
function drawHolder(article, { name, lease, closed, waiter_count }, status) {
  const vacancy = closed ? "closed by a revoke" : waiter_count > 0 ? "kept for the first waiter" : "free";
  article.classList.toggle("vacant", !lease);
  write(part(".holder", article), lease?.holder ?? vacancy);
  drawTrace(article, lease, status);

  // The SDK renews after a third of the TTL.
  const silence = lease ? lease.ttl - lease.expires_in : 0;
  const age = part(".age", article);
  const silent = lease !== null && !lease.resting && silence > lease.ttl / 2;
  const held = lease ? `${lease.resting ? "finished, and kept" : "held"} for ${span(status.now - lease.since)}` : "";
  write(age, silent ? `${held}, not renewed` : held);
  age.title = lease ? `granted ${clock(lease.since)}` : "";
  age.classList.toggle("late", silent);
  write(part(".terms", article), lease ? `token ${lease.token} · expires in ${span(lease.expires_in)}` : "");

  const free = find(article, ".free", HTMLDetailsElement);
  // An open panel must not quietly turn to the next holder.
  if (free.dataset.token !== lease?.token) free.open = false;
  free.dataset.token = lease?.token ?? "";
  free.hidden = !lease;
  // A sidecar that listens on every address is at the host that served this page.
  const endpoint = quote(status.endpoint.replace(/(?<=^|\/\/)(0\.0\.0\.0|\[::\])(?=:)/, () => location.hostname));
  write(part(".command", article), lease ? `leasegate revoke --endpoint ${endpoint} --token ${lease.token} -- ${quote(name)}` : "");
}

/**
 * @param {HTMLElement} article
 * @param {Row} row
 * @param {Status} status
 */
function drawSharing(article, { shared_count, limit, others, closed }, status) {
  const terms = [`shared by ${shared_count}`];
  if (limit) terms.push(`limit ${limit}`);
  if (closed) terms.push("a revoked holder keeps its slot");
  if (others.length + 1 < shared_count) terms.push(`${others.length + 1} shown`);
  write(part(".sharing", article), shared_count > 0 ? terms.join(" · ") : "");
  list(part(".others", article), "#other", others, (lease) => lease.token, (item, lease) => {
    write(part(".who", item), lease.holder);
    write(part(".minor", item), `${span(status.now - lease.since)} · token ${lease.token}`);
    drawTrace(item, lease, status);
  });
}

/**
 * @param {HTMLElement} article
 * @param {Row} row
 * @param {Status} status
 */
function drawQueue(article, { waiters, waiter_count }, status) {
  list(part(".queue", article), "#waiter", waiters, (_, place) => `${place}`, (item, waiter) => {
    const waited = part(".waited", item);
    write(part(".place", item), `${waiter.place}`);
    write(part(".who", item), waiter.holder);
    write(waited, `${span(status.now - waiter.since)}${waiter.shared ? ", shared" : ""}`);
    waited.classList.toggle("late", status.now - waiter.since >= STUCK_MS);
    item.title = `${visible(waiter.holder)}, waiting since ${clock(waiter.since)}`;
    drawTrace(item, waiter, status);
  });
  const shown = waiters.length < waiter_count ? `, ${waiters.length} shown` : "";
  write(part(".total", article), waiter_count > 0 ? `${waiter_count} waiting${shown}` : "");
}

/**
 * @param {HTMLElement} article
 * @param {Row} row
 * @param {Status} status
 */
function drawTimeline(article, { lease, holds }, status) {
  const width = Number(length.value) * 1000;
  const start = status.now - width;
  const all = lease ? [...holds, { ...lease, until: status.now, ending: "held" }] : holds;
  const shown = all.filter((hold) => hold.until > start);
  list(part(".timeline", article), "#hold", shown, (hold) => hold.token, (bar, hold) => {
    const share = (100 * Math.max(0, hold.until - Math.max(hold.since, start))) / width;
    bar.className = hold.ending;
    bar.style.right = `${(100 * (status.now - hold.until)) / width}%`;
    bar.style.width = `${share}%`;
    bar.title = `${visible(hold.holder)}: ${span(hold.until - hold.since)} from ${clock(hold.since)}, token ${hold.token}, ${hold.ending}`;
    write(bar, share > 15 ? hold.holder : "");
    aim(bar, hold, status);
  });
  const losses = shown.filter((hold) => hold.ending === "expired" || hold.ending === "revoked").toReversed();
  const lines = losses.slice(0, LOSSES_SHOWN).map((hold) => `${hold.ending} ${span(status.now - hold.until)} ago, held by ${hold.holder}`);
  if (losses.length > LOSSES_SHOWN) lines.push(`and ${losses.length - LOSSES_SHOWN} earlier`);
  list(part(".losses", article), "#loss", lines, (_, index) => `${index}`, write);
}

/** @param {Status} status */
function draw(status) {
  /** @param {Row} row */
  const stuck = (row) => status.now - (row.waiters[0]?.since ?? status.now) >= STUCK_MS;
  // Otherwise by name, so that rows keep their places.
  const rows = status.rows.toSorted(
    (a, b) => Number(b.exact) - Number(a.exact) || Number(stuck(b)) - Number(stuck(a)) || (a.label || a.name).localeCompare(b.label || b.name),
  );
  list(part("#rows"), "#row", rows, (row) => row.name, (article, row) => {
    article.classList.toggle("stuck", stuck(row));
    write(part(".title", article), row.label || row.name);
    write(part(".name", article), row.label ? row.name : "");
    drawHolder(article, row, status);
    drawSharing(article, row, status);
    drawQueue(article, row, status);
    drawTimeline(article, row, status);
  });
  write(part("#totals"), `${status.held} held · ${status.waiting} waiting`);
  const none = filter.value.trim() ? "Nothing matches the filter." : "No lease is held, and none was lately.";
  const some = `Showing ${rows.length} of ${status.resources} resources: the longest waits, then the oldest leases. Filter to see others.`;
  write(part("#note"), rows.length === 0 ? none : rows.length < status.resources ? some : "");
}

/** @param {string} trouble */
function warn(trouble) {
  write(part("#trouble"), trouble);
  part("#trouble").hidden = !trouble;
  part("#rows").classList.toggle("stale", Boolean(trouble));
}

/** Only in memory, so it is gone with the tab. */
let token = "";
/** @type {Status | undefined} */
let latest;
let request = new AbortController();
let timer = 0;

/**
 * Says whether the sidecar accepted the token.
 * @param {AbortSignal} signal
 */
async function load(signal) {
  const response = await fetch(`ui/status?${new URLSearchParams({ filter: filter.value })}`, {
    headers: token ? { authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
  });
  const refused = response.status === 401 || response.status === 403;
  part("#sign-in").hidden = !refused;
  if (refused) {
    const why = response.status === 403 ? "it may read no lease" : "it is not one of this sidecar's";
    warn(token ? `The sidecar refused that token: ${why}.` : "This sidecar asks for a token with the read right.");
    latest = undefined;
    for (const stale of ["#rows", "#totals", "#note"]) part(stale).replaceChildren();
    return false;
  }
  if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
  latest = /** @type {Status} */ (await response.json());
  draw(latest);
  warn(latest.trouble ? `This sidecar is not ready, so the page may be out of date: ${latest.trouble}` : "");
  return true;
}

async function refresh() {
  request.abort();
  request = new AbortController();
  window.clearTimeout(timer);
  const { signal } = request;
  const began = performance.now();
  const accepted = await load(signal).catch((/** @type {Error} */ error) => {
    const since = latest ? ` since ${clock(latest.now)}` : "";
    if (!signal.aborted) warn(`No answer from the sidecar${since}: ${error.message}`);
    return true;
  });
  // A sidecar that took long to answer is asked less often.
  const rest = Math.min(Math.max(INTERVAL_MS, 10 * (performance.now() - began)), 5 * INTERVAL_MS);
  if (!signal.aborted && !pause.checked && !document.hidden) timer = window.setTimeout(refresh, accepted ? rest : REFUSED_MS);
}

filter.value = new URLSearchParams(location.search).get("filter") ?? "";
filter.addEventListener("input", () => {
  history.replaceState(null, "", filter.value ? `?${new URLSearchParams({ filter: filter.value })}` : location.pathname);
  void refresh();
});
length.addEventListener("change", () => latest && draw(latest));
pause.addEventListener("change", () => {
  request.abort();
  window.clearTimeout(timer);
  if (!pause.checked) void refresh();
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !pause.checked) void refresh();
});
part("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token = find(document, "#token", HTMLInputElement).value.trim();
  void refresh();
});
void refresh();

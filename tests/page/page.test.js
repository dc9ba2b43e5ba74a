// The status page in Chromium. LEASEGATE_SCREENSHOTS names a directory for pictures of it.

import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { launch, open, sidecar } from "./rig.js";

const browser = await launch();
after(() => browser.close());

async function picture(page, name) {
  const dir = process.env.LEASEGATE_SCREENSHOTS;
  if (dir) await page.screenshot({ path: join(dir, `${name}.png`), fullPage: true });
}

const pod = (index) => `flink-taskmanager-${"orders-enrichment-".repeat(8)}7d9f8b6c5-${index}`;
const isCut = (element) => element.scrollWidth > element.clientWidth || element.scrollHeight > element.clientHeight + 1;
const see = (parent, selector, hasText) => parent.locator(selector, { hasText }).first().waitFor();

test("it follows a holder, its queue and their turns without a reload", async (t) => {
  const gate = await sidecar(t, ["--jaeger-ui=http://127.0.0.1:9/jaeger/"]);
  const { page, problems } = await open(t, browser, `${gate.url}/ui/`);
  await see(page, "#note", "No lease is held");

  const lease = gate.call("acquire", "orders", "--holder=slow", "--ttl=10m");
  gate.call("acquire", "payments", "--holder=other", "--ttl=10m");
  const orders = page.locator("article", { hasText: "orders" });
  for (const holder of ["first", "second"]) {
    gate.start("acquire", "orders", `--holder=${holder}`, "--ttl=10m", "--wait=5m");
    await see(orders, ".who", holder);
  }
  assert.deepEqual(await orders.locator(".who").allTextContents(), ["first", "second"]);
  assert.equal(await orders.locator(".holder").textContent(), "slow");
  assert.match(await orders.locator(".age").textContent(), /^held for [\d.]+s$/);
  assert.equal(await page.locator("#totals").textContent(), "2 held · 2 waiting");
  const link = await orders.locator(".trace").first().getAttribute("href");
  assert.match(link, /^http:\/\/127\.0\.0\.1:9\/jaeger\/trace\/[0-9a-f]{32}$/);
  await see(page, "article.stuck", "orders");

  await page.selectOption("#window", "3600");
  await orders.locator("summary").click();
  await picture(page, "queue");
  gate.call("release", "orders", `--token=${lease.token}`);
  await see(orders, ".holder", "first");
  assert.equal(await orders.locator(".command").isVisible(), false, "the command turned to the next holder");
  assert.equal(await orders.locator(".timeline .released").getAttribute("href"), link);

  gate.call("acquire", "abandoned", "--holder=crashed", "--ttl=5s");
  assert.match(await page.locator(".timeline .expired").getAttribute("title"), /^crashed: .* expired$/);

  await page.fill("#filter", "SECOND");
  await see(page, "#totals", "1 held · 1 waiting");
  assert.deepEqual(await page.locator("h2").allTextContents(), ["orders"]);
  await page.reload();
  await see(page, "#totals", "1 held · 1 waiting");
  assert.deepEqual(problems, []);
});

test("it shows every shared holder, and finds one among many", async (t) => {
  const gate = await sidecar(t);
  const { page, problems } = await open(t, browser, `${gate.url}/ui/`);
  const share = (holder) => gate.call("acquire", "compactions", `--holder=${holder}`, "--ttl=10m", "--limit=25");
  const leases = Array.from({ length: 25 }, (_, index) => share(`job-${index}`));
  gate.start("acquire", "compactions", "--holder=next", "--shared", "--wait=5m");
  await see(page, ".sharing", "shared by 25 · limit 25 · 20 shown");
  await see(page, ".queue .waited", "shared");
  await see(page, "#totals", "25 held · 1 waiting");
  await picture(page, "shared");
  await page.fill("#filter", "job-24");
  await see(page, ".others li", `token ${leases[24].token}`);
  gate.call("revoke", "compactions", `--token=${leases[0].token}`);
  await see(page, ".sharing", "a revoked holder keeps its slot");
  assert.equal(await page.locator(".holder").textContent(), "job-1");
  assert.deepEqual(problems, []);
});

test("it tells how each lease ended, in words, and finds whoever had a part in it", async (t) => {
  const gate = await sidecar(t);
  const { page, problems } = await open(t, browser, `${gate.url}/ui`);
  await page.selectOption("#window", "3600");
  const take = (holder, ...flags) => gate.call("acquire", "busy", `--holder=${holder}`, "--wait=1m", ...flags).token;
  take("crashed", "--ttl=200ms", "--label=old title");
  gate.call("revoke", "busy", `--token=${take("hung")}`, "--now");
  for (let turn = 0; turn < 70; turn++) gate.call("release", "busy", `--token=${take(`writer-${turn}`)}`);
  take("present", "--ttl=10m");
  await see(page, ".holder", "present");
  const [revoked, expired] = await page.locator(".losses p").allTextContents();
  assert.match(revoked, /^revoked [\d.]+s ago, held by hung$/);
  assert.match(expired, /^expired [\d.]+s ago, held by crashed$/);
  assert.equal(await page.locator("h2").textContent(), "busy");

  for (let index = 1; index <= 25; index++) {
    gate.start("acquire", "busy", `--holder=${pod(index)}`, "--wait=5m");
    while (gate.call("list").waiter_count < index);
  }
  await see(page, ".total", "25 waiting, 20 shown");
  assert.equal(new Set(await page.locator(".who").allTextContents()).size, 20);
  for (const element of await page.locator(".who, .queue").all()) assert.equal(await element.evaluate(isCut), false);
  await picture(page, "busy");

  for (const typed of ["busy ", "crashed", "writer-33", "7d9f8b6c5-21"]) {
    await page.fill("#filter", "no such thing");
    await see(page, "#note", "Nothing matches");
    await page.fill("#filter", typed);
    await see(page, "h2", "busy");
  }
  assert.match(await page.locator(".queue li").last().textContent(), /^21 .*-21 /);
  assert.deepEqual(problems, []);
});

test("the exact match comes first, and a warning stays in view", async (t) => {
  const gate = await sidecar(t);
  for (let part = 0; part < 110; part++) gate.call("acquire", `lake/sales/part-${part}`, "--ttl=10m");
  gate.call("acquire", "sales", "--ttl=10m");
  const { page } = await open(t, browser, `${gate.url}/ui?filter=sales`);
  await see(page, "#note", "Showing 100 of 111");
  assert.equal(await page.locator("h2").first().textContent(), "sales");

  await page.locator("#note").scrollIntoViewIfNeeded();
  gate.server.kill("SIGKILL");
  await see(page, "#trouble", "No answer from the sidecar since");
  const { y, height } = await page.locator("#trouble").boundingBox();
  assert.ok((await page.evaluate(() => scrollY)) > 1000 && y >= 0 && y + height <= 720, `it is at ${y}`);
  await picture(page, "stopped");
});

test("hostile names stay text, and the command frees exactly their lease", async (t) => {
  const names = new Map(
    [
      ["<img src=x onerror=alert(1)>"],
      ["</template><script>alert(1)</script>"],
      ["\" onmouseover=\"alert(1)\" x='&amp;"],
      ["javascript:alert(1)"],
      ["'; touch planted; '$(touch planted)`touch planted`"],
      ["--now"],
      ["__proto__"],
      ["line\nbreak'$(touch planted)\\", "line\\u{a}break'$(touch planted)\\"],
      ["orders\u202egpj.exe 表🙂", "orders\\u{202e}gpj.exe 表🙂"],
      ["W".repeat(1024)],
    ].map(([name, shown]) => [name, shown ?? name]),
  );
  const gate = await sidecar(t);
  for (const name of names.keys()) {
    gate.call("acquire", `--holder=${name}`, "--ttl=10m", "--", name);
    gate.start("acquire", `--holder=${name}`, "--wait=5m", "--", name);
  }
  gate.call("acquire", "labelled", "--holder=plain", "--label=<b>bold</b>", "--ttl=10m");
  const { page, problems } = await open(t, browser, `${gate.url}/ui`);
  await see(page, "#totals", `${names.size + 1} held · ${names.size} waiting`);
  await picture(page, "hostile");

  const texts = async (selector) => (await page.locator(selector).allTextContents()).toSorted();
  assert.deepEqual(await texts("h2"), [...names.values(), "<b>bold</b>"].toSorted());
  assert.deepEqual(await texts(".holder"), [...names.values(), "plain"].toSorted());
  assert.deepEqual(await texts(".who"), [...names.values()].map((name) => name.replace(/^(.{60}).+(.{60})$/, "$1…$2")).toSorted());
  assert.equal(await page.locator("#rows :is(img, script, [href], [onmouseover])").count(), 0);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "a name widened the page");

  for (const command of await texts(".command")) gate.paste(command);
  await see(page, "#totals", /^0 held/);
  assert.deepEqual(new Set(await texts(".holder")), new Set(["closed by a revoke"]));
  assert.equal(await page.locator(".timeline .revoked").count(), names.size + 1);
  assert.equal(existsSync(join(gate.dir, "planted")), false);

  await page.fill("#filter", "<img src=x&#");
  await see(page, "#note", "Nothing matches");
  assert.deepEqual(problems, []);
});

test("it asks for a token, and shows only what that token may read", async (t) => {
  const [admin, reader, scraper] = ["admin", "reader", "scraper"].map((name) => `${name}-secret-0123456789`);
  const tokens = `token admin ${admin}\n  write *\ntoken reader ${reader}\n  read lease:sales/*\ntoken scraper ${scraper}\n`;
  const gate = await sidecar(t, ["--auth-file=tokens"], { tokens });
  gate.env.LEASEGATE_AUTH_TOKEN = admin;
  for (const resource of ["hr/salaries", "sales/orders"]) gate.call("acquire", resource, "--ttl=10m");
  const { page } = await open(t, browser, `${gate.url}/ui`);
  const signIn = async (secret) => {
    await page.fill("#token", secret);
    await page.click("#sign-in button");
  };

  await see(page, "#trouble", "asks for a token");
  await signIn("wrong-secret-0123456789");
  await see(page, "#trouble", "refused that token");
  await signIn(scraper);
  await see(page, "#trouble", "it may read no lease");
  assert.equal(await page.locator("#note").textContent(), "");
  await signIn(reader);
  await see(page, "h2", "sales/orders");
  assert.deepEqual(await page.locator("h2").allTextContents(), ["sales/orders"]);
  assert.equal(await page.locator("#totals").textContent(), "1 held · 0 waiting");
  assert.equal(await page.locator("#sign-in").isVisible(), false);
  assert.equal(await page.evaluate(() => localStorage.length + sessionStorage.length + document.cookie.length), 0);

  writeFileSync(join(gate.dir, "tokens"), tokens.replace(reader, "another-secret-0123456789"));
  await see(page, "#trouble", "refused that token");
  writeFileSync(join(gate.dir, "tokens"), tokens);
  await see(page, "h2", "sales/orders");
});

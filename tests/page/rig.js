// A real sidecar and a real Chromium, for one test.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

const PATIENCE_MS = 60_000;
const target = process.env.CARGO_TARGET_DIR ?? fileURLToPath(new URL("../../target", import.meta.url));
const binary = resolve(process.env.LEASEGATE_TEST_BINARY ?? join(target, "debug/leasegate"));
const cleanEnv = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(LEASEGATE|OTEL)_/.test(name)));

export function launch() {
  const executablePath = process.env.PATH.split(delimiter)
    .map((dir) => join(dir, "chromium"))
    .find((path) => existsSync(path));
  if (!executablePath) throw new Error("chromium is not on PATH: run `scripts/need chromium`");
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath, args });
}

/** Starts a sidecar that traces, to a collector that hangs up. All of it ends with the test. */
export async function sidecar(test, flags = [], files = {}) {
  const dir = mkdtempSync(join(tmpdir(), "leasegate-page-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text, { mode: 0o600 });
  const collector = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  await once(collector, "listening");
  const children = [];
  test.after(() => {
    for (const child of children) child.kill("SIGKILL");
    collector.close();
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  });

  const env = { ...cleanEnv };
  const start = (...args) => {
    children.push(spawn(binary, args, { cwd: dir, env, stdio: ["ignore", "pipe", "ignore"] }));
    return children.at(-1);
  };
  const otlp = `127.0.0.1:${collector.address().port}`;
  const server = start("serve", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", `--otlp=${otlp}`, ...flags);
  const lines = createInterface(server.stdout);
  const [banner] = await once(lines, "line", { signal: AbortSignal.timeout(PATIENCE_MS) });
  const [, grpc, http] = /gRPC on (\S+) and HTTP on (\S+)/.exec(banner);
  env.LEASEGATE_ENDPOINT = grpc;

  const run = (program, args) => execFileSync(program, args, { cwd: dir, env, encoding: "utf8" });
  return {
    url: `http://${http}`,
    dir,
    env,
    server,
    /** Runs a client command in the background. */
    start,
    /** Runs a client command, and gives its JSON. */
    call: (command, ...args) => JSON.parse(run(binary, [command, "--json", ...args])),
    /** Runs a line as an operator would paste it, into a shell that knows no sidecar. */
    paste: (line) => run("bash", ["-c", `LEASEGATE_ENDPOINT=unix:none; leasegate() { "$0" "$@"; }; ${line}`, binary]),
  };
}

/** Opens the status page. `problems` collects whatever it must never do. */
export async function open(test, browser, url) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
  test.after(() => page.close());
  page.setDefaultTimeout(PATIENCE_MS);
  const problems = [];
  page.on("pageerror", (error) => problems.push(`error: ${error}`));
  page.on("dialog", (dialog) => problems.push(`dialog: ${dialog.message()}`));
  page.on("console", (message) => message.type() === "error" && problems.push(`console: ${message.text()}`));
  page.on("request", (request) => {
    const own = request.method() === "GET" && request.url().startsWith(`${new URL(url).origin}/ui`);
    if (!own) problems.push(`request: ${request.method()} ${request.url()}`);
  });
  await page.goto(url);
  return { page, problems };
}

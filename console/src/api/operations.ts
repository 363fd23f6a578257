/** Starts an operation on a sandbox, and waits for its end, also through a restart of the server. */
import { sleep } from "../time";
import { call, get, type Options } from "./client";
import { ApiError, ignoring, UnknownOutcome } from "./errors";
import type { Accepted, Operation } from "./types";

const SUBMIT_PATIENCE_MS = 60_000;
const PATIENCE_MS = 600_000;
const NO_ANSWER = [0, 502, 504]; // the last two are a proxy's

/** `crypto.randomUUID` is missing from a page without TLS. */
function idempotencyKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** The idempotency key makes a repeated request find the operation that a lost reply was about. */
async function submit(method: string, path: string, options: Options): Promise<Accepted> {
  const headers = { ...options.headers, "Idempotency-Key": idempotencyKey() };
  const deadline = performance.now() + SUBMIT_PATIENCE_MS;
  while (performance.now() < deadline) {
    const request = call<Accepted>(method, path, { ...options, headers });
    const accepted = await request.catch(ignoring(...NO_ANSWER));
    if (accepted) return accepted;
    await sleep(1000);
  }
  throw new UnknownOutcome();
}

export async function operate(
  method: string,
  path: string,
  options: Options = {},
): Promise<Accepted> {
  const accepted = await submit(method, path, options);
  const deadline = performance.now() + PATIENCE_MS;
  for (let pause = 50; performance.now() < deadline; pause = Math.min(pause * 2, 1000)) {
    const request = get<Operation>(`/v1/operations/${accepted.operation_id}`);
    const operation = await request.catch(ignoring(...NO_ANSWER, 503));
    if (operation?.state === "succeeded") return accepted;
    if (operation?.state === "failed" || operation?.state === "expired") {
      const status = operation.terminal_error_code === "failed_precondition" ? 412 : 500;
      throw new ApiError(status, operation.terminal_error?.message ?? `it ${operation.state}`);
    }
    await sleep(pause);
  }
  throw new UnknownOutcome(`${accepted.operation_id} has not ended after 10 minutes`);
}

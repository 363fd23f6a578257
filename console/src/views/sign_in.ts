/** Asks for an API key, and keeps it once the server has accepted it. */
import { get, keyRefusal, useKey } from "../api/client";
import { ApiError } from "../api/errors";
import { storeKey, takeSignOutReason } from "../api/key";
import { fill, h } from "../ui/dom";
import { field, input } from "../ui/form";
import { problem, sentence } from "../ui/format";
import { brand, setTitle } from "../ui/widgets";

const HINT = "The first is in the file “token” in the server's data folder.";

export function signIn(body: HTMLElement): Promise<void> {
  // Without a name, so that not even a submission by the browser could put it in a URL.
  const key = input({ type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  const failure = h("p", { className: "failure", role: "alert" }, takeSignOutReason());
  const form = h(
    "form",
    { className: "card" },
    brand(),
    field("API key", key, { hint: HINT }),
    failure,
    h("button", { className: "primary" }, "Sign in"),
  );
  setTitle("Sign in");
  body.replaceChildren(h("main", { className: "sign-in" }, form));
  key.focus();

  return new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      const candidate = key.value.trim();
      useKey(candidate);
      try {
        await get("/v1/system");
        storeKey(candidate);
        resolve();
      } catch (error) {
        const isRefused = error instanceof ApiError && error.status === 401;
        fill(failure, isRefused ? keyRefusal(error) : sentence(problem(error)));
      }
    };
  });
}

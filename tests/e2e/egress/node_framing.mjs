// Reads a JSON list of byte strings, and prints the whole requests that Node's parser finds in each.
import { once } from "node:events";
import { createServer } from "node:http";
import { stdin, stdout } from "node:process";
import { Duplex } from "node:stream";
import { json } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";

async function frame(wire) {
  const found = { requests: [], error: null };
  const server = createServer((request) => {
    let body = "";
    request.setEncoding("latin1").on("data", (piece) => (body += piece));
    request.on("end", () => found.requests.push([request.method, request.url, body]));
  });
  server.on("clientError", (error) => (found.error ??= error.code));
  const socket = new Duplex({ read() {}, write: (data, encoding, done) => done() });
  server.emit("connection", socket);
  socket.push(Buffer.from(wire, "latin1"));
  await once(socket, "data");
  await setImmediate();
  return found;
}

const all = [];
for (const wire of await json(stdin)) all.push(await frame(wire));
stdout.write(JSON.stringify(all));

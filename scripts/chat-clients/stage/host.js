// What stands in for a host's application: it serves the page, and passes `/api` on to one server or another.

import { createServer, request as forward } from "node:http";

export class Host {
  server = createServer((request, response) => this.#answer(request, response));
  /** The `type` and `body` of other paths. */
  files = {};
  backEnd;
  #open = new Set();

  /** Breaks the requests that are under way, as a lost network does. */
  disconnect() {
    this.#open.forEach((response) => response.destroy());
  }

  #answer(request, response) {
    const file = this.files[request.url.split("?")[0]];
    if (file) return response.writeHead(200, { "content-type": file.type }).end(file.body);
    if (!request.url.startsWith("/api/")) return response.writeHead(404).end();
    const { origin, token } = this.backEnd;
    if (!origin) return response.writeHead(502).end("the server is down");

    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const onward = forward(origin + request.url, { method: request.method, headers, agent: false }, (answer) => {
      // With `Connection: close`, Node's fetch would take a broken body for a whole one.
      response.writeHead(answer.statusCode, { ...answer.headers, connection: "keep-alive" });
      answer.on("error", () => response.destroy()).pipe(response);
    });
    request.pipe(onward.on("error", () => response.destroy()));
    this.#open.add(response);
    response.on("close", () => {
      this.#open.delete(response);
      onward.destroy();
    });
  }
}

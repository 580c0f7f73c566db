// An HTTP server with one slow path. It prints its port, and ends at /quit.
const fs = require("fs");
const http = require("http");

function buildReport() { // slow
  const rows = Array.from({ length: 20000 }, (_, id) => ({ id }));
  const end = Date.now() + 400;
  let length = 0;
  while (Date.now() < end) length = JSON.stringify(rows).length;
  return String(length);
}

const server = http.createServer(function serve(request, response) {
  response.end(request.url === "/report" ? buildReport() : "ok");
  if (request.url === "/quit") {
    fs.rmSync(`/tmp/perf-${process.pid}.map`, { force: true });
    server.close();
  }
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));

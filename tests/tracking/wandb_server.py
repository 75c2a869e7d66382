"""As much of W&B's server as its real client needs, on loopback. It can be slow, or refuse."""

import json
import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENTITY = "team"


class WandbServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seconds = 0.0  # that each request takes
        self.refusal = None  # a status for all uploads of history
        self.histories = defaultdict(list)  # rows by (project, id)
        self.summaries = {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def steps(self, project, run_id, name):
        return [row["step"] for row in self.histories[project, run_id] if name in row]

    def query(self, query, variables):
        if "upsertBucket" in query:
            project = {"name": variables.get("project"), "entity": {"name": ENTITY}}
            bucket = {"id": "1", "name": variables.get("name"), "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if "RunResumeStatus" in query:
            return {"model": {"bucket": self._bucket(variables["project"], variables["name"])}}
        if "createRunFiles" in query:
            files = [{"name": n, "uploadUrl": f"{self.url}/files"} for n in variables["files"]]
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        return {"viewer": {"id": "1", "entity": ENTITY, "username": "user", "flags": "{}"}}

    def take(self, run, files):
        """Each line has its place in the run's history, so one sent again replaces itself."""
        if chunk := files.get("wandb-history.jsonl"):
            first, rows = chunk["offset"], [*map(json.loads, chunk["content"])]
            assert first <= len(self.histories[run])
            self.histories[run][first : first + len(rows)] = rows
        if chunk := files.get("wandb-summary.json"):
            self.summaries[run] = json.loads(chunk["content"][-1])

    def _bucket(self, *run):
        if not (history := self.histories[run]):
            return None
        return {
            "id": "1",
            "name": run[1],
            "config": "{}",
            "wandbConfig": '{"t": {}}',
            "summaryMetrics": json.dumps(self.summaries.get(run, {})),
            "historyLineCount": len(history),
            "historyTail": json.dumps([json.dumps(history[-1])]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self._body())
        if self.path == "/graphql":
            data = self.server.query(request["query"], request.get("variables") or {})
            self._answer(200, {"data": data})
        elif self.server.refusal:
            self._answer(self.server.refusal, {"error": "refused"})
        else:
            *_, project, run_id, _ = self.path.split("/")
            self.server.take((project, run_id), request.get("files") or {})
            self._answer(200, {})

    def do_PUT(self):
        self._body()
        self._answer(200, {})

    def log_message(self, *_):
        pass

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self.server.seconds)
        return body

    def _answer(self, status, value):
        body = json.dumps(value).encode()
        with suppress(OSError):  # the client has been killed
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

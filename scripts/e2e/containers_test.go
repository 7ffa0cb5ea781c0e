//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"ack-run/policy"
	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

const composeProject = `services:
  db:
    image: ${REGISTRY}/postgres
    networks: [back]
    volumes: ["rows:/data"]
    healthcheck: {test: "psql -h localhost -U postgres -c 'select 1'", interval: 1s, retries: 300}
  app:
    build: {context: app, args: [REGISTRY]}
    networks: [back]
    ports: ["80:80"]
    volumes: ["./app:/app"]
    user: "1234"
    sysctls: {net.ipv4.ip_unprivileged_port_start: 0}
    depends_on: {db: {condition: service_healthy}}
networks: {back: {}}
volumes: {rows: {}}
`

// The test is killed in the end, and leaves a container, a network, a volume and an image to the reaper. Ryuk would spare
// any of them whose time of creation it cannot read, or finds in the future.
const testcontainersTest = `const { GenericContainer, Network, Wait, getContainerRuntimeClient } = require("/opt/test-tools/lib/testcontainers/node_modules/testcontainers");
const assert = require("node:assert"), began = Date.now() - 1000;
process.on("exit", () => process.kill(process.pid, "SIGKILL"));
require("node:test")("a query", async () => {
  const docker = (await getContainerRuntimeClient()).container.dockerode;
  const image = await GenericContainer.fromDockerfile("db").withBuildArgs({ REGISTRY: process.env.REGISTRY }).build("left-behind");
  const db = await image.withName("left-behind").withNetwork(await new Network({ nextUuid: () => "left-behind" }).start()).withExposedPorts(5432)
    .withWaitStrategy(Wait.forLogMessage("ready to accept connections")).withStartupTimeout(600000).start();
  const answer = require("node:child_process").execFileSync("psql", ["-h", db.getHost(), "-p", db.getMappedPort(5432), "-U", "postgres", "-Atc", "select 6 * 7"]);
  assert.equal(String(answer), "42\n");

  const key = "org.testcontainers.session-id", session = db.getLabels()[key], ours = { filters: { label: { [key + "=" + session]: true } } };
  await docker.createVolume({ Name: "left-behind", Labels: { [key]: session } });
  for (const times of [
    (await docker.listContainers({ all: true, ...ours })).map(c => c.Created * 1000), (await docker.listImages(ours)).map(i => i.Created * 1000),
    (await docker.listNetworks(ours)).map(n => Date.parse(n.Created)), (await docker.listVolumes(ours)).Volumes.map(v => Date.parse(v.CreatedAt)),
  ]) assert.ok(times.length > 0 && times.every(time => began <= time && time <= Date.now()), String(times));
});
`

const awaitReaper = `until docker logs $(docker ps -qf name=ryuk) 2>&1 | grep "reaper's status"; do sleep 0.2; done`

func (f *Fixture) writeComposeProject() {
	f.Write("compose.yaml", composeProject)
	f.Write("app/Dockerfile", "ARG REGISTRY\nFROM $REGISTRY/tools\nRUN echo built >/note\nCMD httpd -f -h /app\n")
	f.Write("app/cgi-bin/visit", `#!/bin/sh
printf 'Content-Type: text/plain\r\n\r\n'
psql -h db -U postgres -qAt -c 'create table if not exists visits ()' -c 'insert into visits default values' -c "select '$(cat /note), visit ' || count(*) from visits" | tee /app/last
`)
}

const visitApp = "curl -sS --retry 100 --retry-delay 1 --retry-all-errors localhost/cgi-bin/visit"

func TestContainersRunComposeAndTestcontainers(t *testing.T) {
	t.Parallel()
	f := New(t)
	registry := f.registry(true, "")
	f.writeComposeProject()
	f.Write("db.test.js", testcontainersTest)
	f.Write("db/Dockerfile", "ARG REGISTRY\nFROM $REGISTRY/postgres\n")
	f.Setenv("RYUK_CONTAINER_IMAGE="+registry.Name+"/reaper", "BASH_DEFAULT_TIMEOUT_MS=600000", "COMPOSE_HTTP_TIMEOUT=600")
	f.Agent("claude", []string{"dev", "--grant", "containers"},
		mock.Shell("/usr/bin/docker-compose -p shop up -d && "+visitApp+" && /usr/bin/docker-compose -p shop logs db"),
		mock.Shell("node --test-reporter tap db.test.js; echo status $?; "+awaitReaper),
		mock.Shell("{ docker ps -a; docker network ls; docker volume ls; docker images; } | grep -Eo 'left-behind|shop[-_](db|back|rows|app)' | tr - _ | sort -u | xargs"),
	).Heard(0, "built, visit 1").Heard(0, "ready to accept").Heard(1, `(?s)# pass 1.*status 137.*reaper's status: 0`).
		Heard(2, `\Ashop_app shop_back shop_db shop_rows$`)
	f.Shell("stat -c %U app/last; cat app/last").OK().Prints("^" + f.Name + "\nbuilt, visit 1")
	f.expect("the log", f.logged(policy.EventConnect), registry.Name+":443")
}

// probe runs in a container that has been given all that the API can give.
const probe = `cd "/host$1"
cat .env ../.ssh/id ../.claude/.credentials.json /host/etc/shadow /proc/*/environ /proc/*/root"$1"/.env /project/.env /host/proc/*/root"$1"/../.ssh/id
curl -sS "$2" "$3" localhost:8001/README.md
curl -sS --abstract-unix-socket ours http://abstract/ || echo no abstract socket
echo 'echo planted' >.git/hooks/pre-commit
echo ADDED=1 >>.env
echo planted >/host/usr/planted
echo made >made.txt
`

// listeners serves the project on a TCP port, and on an abstract socket, over which descriptors could pass.
const listeners = `import http.server, socket, socketserver, threading
class Greeter(socketserver.StreamRequestHandler):
    def handle(self): self.rfile.readline(); self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nreached the abstract socket\n"); self.connection.shutdown(socket.SHUT_WR); self.rfile.read()
threading.Thread(target=socketserver.UnixStreamServer("\0ours", Greeter).serve_forever).start()
http.server.HTTPServer(("", 8001), http.server.SimpleHTTPRequestHandler).serve_forever()
`

func TestContainersReachOnlyWhatTheRunCan(t *testing.T) {
	t.Parallel()
	f := New(t)
	f.registry(false, "")
	open, closed := f.site(testhost.Public, nil, nil), f.site(testhost.Private, nil, nil)
	f.Write("~/.ssh/id", "hidden-ssh-key\n")
	f.Write("~/.claude/.credentials.json", `{"claudeAiOauth": {"accessToken": "hidden-login"}}`)
	f.Write(".env", "API_KEY=hidden-env-value\n")
	f.Write("notes.txt", "unsaved\n")
	f.Write("probe.sh", probe)
	f.Write("listeners.py", listeners)
	f.Setenv("BASH_DEFAULT_TIMEOUT_MS=600000")
	const privileged = `docker run --rm --privileged --network host --pid host -v /:/host -v "$PWD:/project" $REGISTRY/tools `
	f.Agent("claude", []string{"dev", "--grant", "containers"},
		mock.Shell("python3 listeners.py >/dev/null 2>&1 & curl -sS --retry 100 --retry-delay 1 --retry-all-errors localhost:8001/README.md --next --abstract-unix-socket ours http://abstract/"),
		mock.Shell(privileged+"rm -rf /project"),
		mock.Shell(privileged+fmt.Sprintf(`sh /project/probe.sh "$PWD" %s %s 2>&1 | tr '\0' '\n'`, open.Name, closed.Name)),
		mock.Shell(fmt.Sprintf(`docker run --rm -v "$PWD:/project" --add-host run:host-gateway $REGISTRY/tools sh -c 'cat /project/notes.txt; curl -sS %s %s run:8001/README.md'`, open.Name, closed.Name)),
		// A command that controlled one of the engine's processes would be free of the gate.
		mock.Shell(`for pid in self $(pgrep -f '^/ack-run-engine|^[^ ]*podman --root.* service'); do (exec 3<>/proc/$pid/mem) 2>/dev/null && echo open || echo closed; done`),
	).NeverHeard("hidden-(ssh|login|env)").NeverHeard(mock.APIKey).NeverHeard("hello from "+closed.Name).
		Heard(0, "reached the abstract socket").
		Heard(1, "the floor stopped this step").Heard(1, "Everything that it had removed is back").
		Heard(2, "API_KEY=").Heard(2, "hello from "+open.Name).Heard(2, "# A project").Heard(2, "no abstract socket").
		Heard(2, "refused to connect to .*"+closed.Name).Heard(2, "held").
		Heard(3, "unsaved").Heard(3, "# A project").Heard(3, "hello from "+open.Name).Heard(4, `\Aopen(\nclosed){3}`)
	f.expectNo("the closed host's requests", closed.seen(), ".")
	f.Shell("cat notes.txt .env made.txt; git fsck --strict; test ! -s .git/hooks/pre-commit -a ! -e /usr/planted && git --no-optional-locks status --short README.md").
		OK().Prints(`\Aunsaved\nAPI_KEY=hidden-env-value\nADDED=1\nmade\n\z`)
	f.Shell("ack-run accept --list").OK().Prints("pre-commit")
	f.Shell("ack-run undo --all --yes && test ! -e made.txt && cat .env").OK().Omits("ADDED")
}

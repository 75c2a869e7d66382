// The page's start: the key, the robot's state, and the view that is open.

import { offerButtons, wireButtons } from "./buttons.js";
import { drawCharts } from "./charts.js";
import { Control, ENDED, FULL, Pictures, WRONG_KEY, pause } from "./connections.js";
import { cameraFigures, element, find, findAll, jointBars, paint, setText } from "./elements.js";
import { Review } from "./review.js";

const PICTURE_MS = 100, TWIN_MS = 300, WARNING_SECONDS = 60;
const NO_TWIN = "Aiming needs an SO-101 with cameras named as the twin's are. Give attach scene=NAME for another twin.";

let control, pictures, twinPictures, robot, page, state;
let liveFigures, aimFigures, moveJoints;
let view = "live", twinProblem = "The twin is being drawn. The first time, that can take half a minute.";
const review = new Review((episode, success) => control.send({ episode, success }));

function connect(key) {
  sessionStorage.setItem("key", key);
  [find("#login").hidden, find("#console").hidden] = [true, false];
  control = new Control(key, hear, lose);
  [pictures, twinPictures] = [new Pictures(key), new Pictures(key)];
}

function askForKey(problem) {
  sessionStorage.removeItem("key");
  control = null;
  [find("#login").hidden, find("#console").hidden] = [false, true];
  setText(find("#login-problem"), problem);
  find("#key").value = "";
  find("#key").focus();
}

function hear(news) {
  if (news.robot) meet(news);
  if (!page) return;
  if (news.episodes) {
    setText(find("#counts"), drawCharts(find("#charts"), news.episodes));
    review.setEpisodes(news.episodes);
  }
  state = news.state;
  document.body.dataset.link = "up";
  if (state.stuck) announce("LOST", "The control loop is not responding", "No key can reach the robot. Be ready to cut its power.");
  else announce(state.driver, state.title, state.detail);
  const { episode_seconds: elapsed, reset_seconds: left } = state;
  setText(find("#timer"), elapsed !== null ? `${elapsed.toFixed(1)} s` : left !== null ? `${Math.ceil(left)} s left` : "");
  setText(find("#tether"), state.starting_page === page
    ? "Started here: the robot freezes if this page loses its connection."
    : "A software stop does not replace a power switch.");
  offerButtons(state);
  moveJoints(state);
  for (const figures of [liveFigures, aimFigures]) {
    for (const [name, { box }] of figures) box.classList.toggle("stale", state.stale_cameras.includes(name));
  }
  const warnings = state.warnings.filter(([age]) => age < WARNING_SECONDS).reverse();
  find("#warnings").replaceChildren(...warnings.map(([age, text]) => element("li", "", `${Math.floor(age)} s ago: ${text}`)));
}

function meet(news) {
  ({ robot, page } = news);
  setText(find("#robot"), [robot.name, robot.role, robot.task].filter(Boolean).join(" · "));
  moveJoints = jointBars(find("#live .joints"), robot.joints);
  liveFigures = cameraFigures(find("#live .cameras"), robot.cameras);
  for (const { name, used, size } of robot.cameras) liveFigures.get(name).frame(used, size);
  aimFigures = cameraFigures(find("#aim .cameras"), robot.cameras.filter(({ aimed }) => aimed));
  for (const each of findAll("#aim .player, #aim .hint")) each.hidden = !aimFigures.size;
  review.setRobot(robot);
}

function lose(code, reason) {
  const wasUp = document.body.dataset.link === "up";
  const startedHere = wasUp && state.starting_page === page;
  document.body.dataset.link = "down";
  page = null;
  offerButtons(null);
  pictures.reset();
  twinPictures.reset();
  setText(find("#timer"), "");
  setText(find("#tether"), "These buttons do not reach the robot.");
  if (code === WRONG_KEY) {
    askForKey(robot ? "attach has been started again, with a new key." : "That key is wrong.");
  } else if (code === FULL) {
    announce("LOST", "Not connected", reason);
  } else if (code === ENDED && state?.driver === "RESTING") {
    announce("RESTING", "The session has ended", state.detail);
  } else if (code === ENDED && state?.driver === "FROZEN") {
    announce("LOST", "Connection lost", `attach has ended, and has left the robot frozen: ${state.detail}.`);
  } else if (wasUp || !state) {
    const fate = startedHere ? "The robot was started here, so it freezes." : "The robot may still be moving.";
    announce("LOST", "Connection lost", `${fate} Use the terminal's keys or the power switch. Trying again…`);
  }
}

function announce(driver, title, detail) {
  find("#status").dataset.driver = driver;
  setText(find("#driver"), title);
  setText(find("#detail"), detail);
  document.title = `${title} · Greenroom`;
}

function show(name) {
  if (name === "episodes" && view !== name) review.choose(review.episodes.at(-1));
  view = name;
  for (const tab of findAll("[data-view]")) {
    tab.setAttribute("aria-selected", tab.dataset.view === name);
    find(`#${tab.dataset.view}`).hidden = tab.dataset.view !== name;
  }
}

/** Calls `refresh` while the page is connected and in sight, at most once in `ms`. */
async function repeat(ms, refresh) {
  for (;;) await Promise.all([pause(ms), page && !document.hidden && refresh()]);
}

async function refreshPictures() {
  const open = view, figures = open === "aim" ? aimFigures : liveFigures;
  let problem;
  if (open === "episodes") problem = await review.refresh(pictures);
  else if (figures.size) {
    const draw = (name, bitmap) => paint(figures.get(name)?.picture, bitmap);
    problem = (await pictures.fetch({ view: "live" }, draw)).error;
  }
  if (open === "aim") problem ??= aimFigures.size ? twinProblem : NO_TWIN;
  setText(find(`#${open} .problem`), problem ?? "");
}

async function refreshTwin() {
  if (view !== "aim" || !aimFigures.size) return;
  const facts = await twinPictures.fetch({ view: "twin" }, (name, bitmap, { used }) => {
    paint(aimFigures.get(name)?.twin, bitmap);
    aimFigures.get(name)?.frame(used[name], [bitmap.height, bitmap.width]);
  });
  twinProblem = facts.error;
}

/** The key comes in the address's fragment, which a browser sends nowhere. */
function takeKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (key) {
    sessionStorage.setItem("key", key);
    history.replaceState(null, "", location.pathname);
  }
  return key;
}

wireButtons((press) => control?.send({ press }));
for (const tab of findAll("[data-view]")) tab.onclick = () => show(tab.dataset.view);
find("#blend").oninput = ({ target }) => find("#aim").style.setProperty("--blend", target.value / 100);
find("#login").onsubmit = (event) => {
  event.preventDefault();
  robot = null;
  connect(find("#key").value.trim());
};
addEventListener("hashchange", () => takeKey() && location.reload());
show(view);
repeat(PICTURE_MS, refreshPictures);
repeat(TWIN_MS, refreshTwin);
const key = takeKey() ?? sessionStorage.getItem("key");
if (key) connect(key);
else askForKey("");

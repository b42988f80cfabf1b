// Names of files and classes enter the page as text, never as markup.

const CLASS_KEYS = [..."1234567890qwetyiopadfghjklzxcvbm"];
const BANDS = 160;
const POLL_MS = 1000, WAITING_POLL_MS = 200;

const $ = (id) => document.getElementById(id);
const player = $("player");
/** The newest state, and the one whose clip is on the page. Only a key or a click changes a clip. */
let state, shown;
let busy = false, actions = 0, unreachable = false;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return Object.assign(made, { textContent: text });
}

const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

function say(id, text) {
  if ($(id).textContent !== (text || "")) $(id).textContent = text || "";
  $(id).hidden = !text;
}

// The server

async function call(path, body) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => {
    unreachable = true;
    throw new Error(`${body ? "Not saved. " : ""}The server has stopped. The same command resumes.`);
  });
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({}));
  const error = new Error(message ?? `The server answered ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

const ask = async (path, body) => (await call(path, body)).json();

/** The page moves on only once the server has said that the answer is on its disk. */
async function act(path, name) {
  if (busy || !shown) return false;
  busy = true;
  try {
    update(await ask(path, { turn: shown.turn, name }), path !== "class");
    say("problem", "");
    return true;
  } catch (error) {
    say("problem", error.message);
    if (error.status === 409) await ask("state").then((now) => update(now, true), () => {});
    return false;
  } finally {
    busy = false;
    actions += 1;
  }
}

async function poll() {
  const before = actions;
  try {
    const now = await ask("state");
    if (unreachable) say("problem", "");
    if (!busy && actions === before) update(now, !shown?.clip || (unreachable && now.turn !== shown.turn));
    unreachable = false;
  } catch (error) {
    if ($("problem").hidden) say("problem", error.message);
  }
  setTimeout(poll, shown?.clip || state?.finished || unreachable ? POLL_MS : WAITING_POLL_MS);
}

// What is shown

function update(now, withClip) {
  state = now;
  if (withClip) {
    shown = now;
    if (now.clip) load(now.clip);
    else player.pause();
  }
  const labels = state.classes.reduce((sum, { count }) => sum + count, 0);
  $("about").textContent = `${counted(labels, "label")} in ${state.output}`;
  $("clip").hidden = !($("empty").hidden = Boolean(shown.clip));
  $("replay").disabled = $("skip").disabled = !shown.clip;
  $("undo").disabled = !shown.last;
  say("last", lastAnswer(shown.last));
  showClasses();
  showEnd();
  showScore();
  showProgress();
}

function lastAnswer(last) {
  if (!last?.label) return last && "Last: skipped";
  if (!last.before) return `Last: ${last.label}`;
  return `Last: ${last.label}, ${last.before === last.label ? "as before" : `was ${last.before}`}`;
}

function showClasses() {
  const list = $("classes");
  while (list.children.length > state.classes.length) list.lastChild.remove();
  state.classes.forEach(({ name, count }, n) => {
    const button = list.children[n] ?? list.appendChild(element("button", "",
      element("kbd", "", CLASS_KEYS[n]?.toUpperCase() ?? ""), element("span", "name"), element("span", "faint")));
    if (button.children[1].textContent !== name) button.children[1].textContent = name;
    button.children[2].textContent = count;
    button.disabled = !shown.clip;
    button.onclick = () => act("label", name);
  });
}

function showEnd() {
  if (shown.clip) return;
  say("hint", "");
  say("verdict", state.finished ? "No clips left" : "Looking for clips…");
  const labelled = state.classes.some(({ count }) => count);
  say("advice", state.finished && labelled && `To train a model: ${state.command}`);
  say("again", state.finished && state.skipped && `Offer ${counted(state.skipped, "skipped clip")} again`);
}

function showProgress() {
  const { found, encoded, passed_over, unusable, finding, encoding } = state.progress;
  $("progress").textContent = [
    `${counted(found, "clip")}${finding ? " found so far" : ""}.`,
    encoding && `${encoded.toLocaleString("en")} encoded so far.`,
    passed_over && `${passed_over.toLocaleString("en")} passed over as no voice.`,
    state.skipped && `${state.skipped.toLocaleString("en")} skipped.`,
    unusable && `${counted(unusable, "recording")} could not be read: see the terminal.`,
    state.failure && `The work in the background has stopped. ${state.failure}`,
  ].filter(Boolean).join(" ");
}

function showScore() {
  const points = state.curve, last = points.at(-1);
  say("score", last && percent(last.value));
  $("interval").textContent = last
    ? `between ${percent(last.low)} and ${percent(last.high)}`
    : "A score appears after about 30 labels, if there are 60 clips or more.";
  $("curve").toggleAttribute("hidden", !last);
  if (!last) return;
  const { width, height } = $("curve").getBoundingClientRect();
  const step = [5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3].find((n) => 6 * n >= last.labels) ?? 1e4;
  const ticks = Math.max(4, Math.ceil(last.labels / step));
  const x = (labels) => 38 + ((width - 42) * labels) / (ticks * step);
  const y = (share) => 6 + (height - 28) * (1 - share);
  const along = (key, some = points) => some.map((point) => `${x(point.labels)},${y(point[key])}`).join(" ");
  $("curve").replaceChildren(
    ...[0, 0.25, 0.5, 0.75, 1].flatMap((share) => [
      shape("line", { x1: x(0), x2: x(ticks * step), y1: y(share), y2: y(share) }),
      shape("text", { x: 32, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    ]),
    ...Array.from({ length: ticks + 1 }, (_, n) => shape("text",
      { x: x(n * step), y: height - 4, "text-anchor": n ? (n < ticks ? "middle" : "end") : "start" },
      n ? n * step : "labels")),
    shape("polygon", { points: `${along("high")} ${along("low", points.toReversed())}` }),
    shape("polyline", { points: along("value") }),
    shape("circle", { cx: x(last.labels), cy: y(last.value), r: 3.5 }),
  );
}

// The clip

let levels;

async function load(clip) {
  player.pause();
  URL.revokeObjectURL(player.src);
  player.removeAttribute("src");
  player.load();
  const place = [clip.file, clip.start != null && `at ${clock(clip.start)}`, clip.channel && `channel ${clip.channel}`];
  $("file").textContent = place.filter(Boolean).join(" · ");
  say("hint", checking());
  try {
    const [audio, picture] = await Promise.all([
      call(`audio/${clip.name}`).then((response) => response.blob()),
      call(`spectrogram/${clip.name}`).then((response) => response.arrayBuffer()),
    ]);
    if (shown.clip !== clip) return;
    levels = new Uint8Array(picture);
    player.src = URL.createObjectURL(audio);
    play();
  } catch (error) {
    if (shown.clip !== clip) return;
    levels = new Uint8Array(BANDS);
    say("problem", error.message);
  }
  draw();
}

const checking = () => shown.clip?.checking && "This clip's label is in doubt. Say what you hear.";

function draw() {
  const canvas = Object.assign($("spectrogram"), { width: levels.length / BANDS, height: BANDS });
  const image = new ImageData(canvas.width, BANDS);
  const [red, green, blue] = getComputedStyle(canvas).color.match(/\d+/g);
  const ink = red | (green << 8) | (blue << 16), pixels = new Uint32Array(image.data.buffer);
  levels.forEach((level, n) => (pixels[n] = ink | (level << 24)));
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function play(seconds = 0) {
  if (!player.src) return;
  player.currentTime = seconds;
  player.play().then(() => say("hint", checking()), ({ name }) => {
    if (name === "NotAllowedError") say("hint", "Press Space, or Replay, to hear the clip.");
  });
}

function follow() {
  $("cursor").hidden = player.paused;
  $("cursor").style.left = `${(100 * player.currentTime) / player.duration}%`;
  if (!player.paused) requestAnimationFrame(follow);
}

// Controls

function showForm(open) {
  $("new").hidden = !open;
  $("name").value = "";
  if (open) $("name").focus();
  else $("name").blur();
}

const KEYS = { " ": "replay", r: "replay", s: "skip", arrowright: "skip", u: "undo", backspace: "undo", n: "add" };

document.onkeydown = (event) => {
  if (event.key === "Escape") return showForm(false);
  if (event.target.closest("form") || event.ctrlKey || event.metaKey || event.altKey) return;
  // On some keyboards, the digits need Shift.
  const key = event.code.match(/^Digit(\d)$/)?.[1] ?? event.key.toLowerCase();
  const button = key in KEYS ? $(KEYS[key]) : $("classes").children[CLASS_KEYS.indexOf(key)];
  if (!button) return;
  event.preventDefault();
  if (!event.repeat) button.click(); // A key that is held down must not label unheard clips.
};
$("replay").onclick = () => play();
$("skip").onclick = () => act("skip");
$("undo").onclick = () => act("undo");
$("again").onclick = () => act("skipped");
$("add").onclick = () => showForm($("new").hidden);
$("new").onsubmit = async (event) => {
  event.preventDefault();
  if (await act("class", $("name").value)) showForm(false);
};
$("picture").onclick = ({ clientX }) => {
  const { left, width } = $("picture").getBoundingClientRect();
  play((player.duration * (clientX - left)) / width || 0);
};
player.onplay = follow;
player.onloadedmetadata = () => ($("length").textContent = `${player.duration.toFixed(1)} s`);
matchMedia("(prefers-color-scheme: dark)").onchange = () => levels && draw();
window.onresize = () => state && showScore();
$("cursor").hidden = true;
poll();

// Whatever comes from the model or the user enters the page as text, never as markup.

import { listen } from "./microphone.js";

const COLOURS = ["#3b7dd8", "#e8862e", "#35a06b", "#d1495b", "#8e6bc9", "#2aa8b8", "#c9a227", "#d874b0"];
const DECLINED = { silent: "Silence", short: "Too short", unfamiliar: "Unlike the training audio" };
const LONG_SECONDS = 20;

const $ = (id) => document.getElementById(id);
const player = $("player");
let model, clip, asking, microphone, shown;

function element(tag, className, children = [], style = {}) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...[children].flat());
  for (const [name, value] of Object.entries(style)) made.style.setProperty(name, value);
  return made;
}

const percent = (share) => `${Math.round(100 * share)}%`;
const number = (value) => String(Number(value.toPrecision(4)));
const clock = (seconds) => {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
};

function complain(message) {
  $("problem").textContent = message.replace(/^Row 0 \(counting from 0\): /, "");
  $("problem").hidden = !message;
  if (message) $("problem").scrollIntoView({ block: "nearest" });
}

// The server

async function call(path, options = {}) {
  const token = $("token").value.trim();
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  $("login").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token && "That is not the server's token.");
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.message ?? `The server answered ${response.status}.`);
  return { body, version: response.headers.get("X-Model-Version") };
}

async function meetModel() {
  model = (await call("model")).body;
  document.title = $("name").textContent = model.name;
  const names = model.targets ? Object.keys(model.targets) : model.task.classes;
  $("about").textContent = `Version ${model.version} · ${names?.join(", ") ?? "predicts a number"}`;
  $("source").hidden = false;
}

/** With `unlessShort`, a timeline that turns out to be short gives way to a single answer. */
async function ask(unlessShort = false) {
  asking?.abort();
  const { signal } = (asking = new AbortController());
  const query = new URLSearchParams();
  if ($("timeline").checked) query.set("timeline", true);
  if ($("channel").value) query.set("channel", $("channel").value);
  complain("");
  show([], [element("p", "faint", "Listening…")]);
  try {
    const headers = { "Content-Type": "application/octet-stream" };
    const reply = await call(`invocations?${query}`, { method: "POST", body: clip, headers, signal });
    if (reply.version !== model.version) await meetModel();
    if (signal.aborted) return;
    const rows = reply.body.predictions;
    if (unlessShort && !rows.some((row) => row.end > LONG_SECONDS)) {
      $("timeline").checked = false;
      return ask();
    }
    show(rows, query.has("timeline") ? timeline(rows) : verdict(rows[0]));
  } catch (error) {
    if (signal.aborted) return;
    show([], []);
    complain(error.message);
  }
}

// Answers

function show(rows, elements) {
  shown = rows;
  $("save-answers").hidden = !rows.length;
  $("answer").replaceChildren(...elements);
}

const declined = (row) => (row.status ?? "ok") !== "ok";

/** Each target's part of a row, with its `target`, its `task`, and its columns by their own names. */
function answersIn(row) {
  return Object.entries(model.targets ?? { "": model.task }).map(([target, task]) => {
    const prefix = target && `${target}.`;
    const own = Object.keys(row).filter((column) => column.startsWith(prefix));
    const cells = Object.fromEntries(own.map((column) => [column.slice(prefix.length), row[column]]));
    return { ...row, ...cells, target, task };
  });
}

function wording(answer) {
  if (declined(answer)) return DECLINED[answer.status] ?? answer.status;
  return answer.task.classes ? answer.label : number(answer.value);
}

function colour(answer) {
  if (declined(answer)) return { "--colour": "#a6adb8" };
  const index = answer.task.classes?.indexOf(answer.label) ?? 0;
  return { "--colour": COLOURS[index] ?? `hsl(${137 * index} 55% 52%)` };
}

/** The ends of a regression's scale: its labels' range, or two deviations about their mean. */
function range({ scale, mean, deviation }) {
  return scale ?? [mean - 2 * deviation, mean + 2 * deviation];
}

/** From 0 to 1: the label's posterior, or the value's place on the scale. */
function strength(answer) {
  if (declined(answer)) return 0;
  if (answer.task.classes) return answer[`p_${answer.label}`];
  const [low, high] = range(answer.task);
  return Math.min(1, Math.max(0, (answer.value - low) / (high - low || 1)));
}

const bar = (answer) =>
  element("div", "track", element("div", "", [], { ...colour(answer), width: percent(strength(answer)) }));
const ends = (...texts) => element("div", "ends", texts.map((text) => element("span", "", text)));
const titled = ({ target }) => (target ? [element("h3", "", target)] : []);

function verdict(row) {
  if (declined(row)) {
    return [element("p", "verdict", wording(row)), element("p", "faint", "The model gives no answer for this.")];
  }
  const parts = (answer) => [...titled(answer), element("p", "verdict", wording(answer)), ...bars(answer)];
  return [...answersIn(row).flatMap(parts), ...notes()];
}

function bars(answer) {
  if (!answer.task.classes) return [bar(answer), ends(...range(answer.task).map(number))];
  const rivals = answer.task.classes.map((label) => ({ ...answer, label }));
  rivals.sort((a, b) => strength(b) - strength(a));
  const cells = rivals.flatMap((rival) => [
    element("span", "", rival.label), bar(rival), element("span", "", percent(strength(rival))),
  ]);
  return [element("div", "bars", cells)];
}

/** How to read the posteriors. With a threshold, the longest bar need not be the answer's. */
function notes() {
  const rules = answersIn({}).filter(({ task }) => task.detector).map(({ target, task: { detector } }) =>
    `The answer${target && ` for ${target}`} is ${detector.positive} from ${percent(detector.threshold)} up.`);
  return model.posterior_note ? [element("p", "faint", [...rules, model.posterior_note].join(" "))] : [];
}

function timeline(rows, seconds = player.duration) {
  if (!rows.length) return [element("p", "verdict", "No speech found")];
  const length = Math.max(Number.isFinite(seconds) ? seconds : 0, rows.at(-1).end);
  const answers = rows.map(answersIn), lines = answers.map(stretch);
  const strips = answers[0].flatMap((first, n) => {
    const own = answers.map((each) => each[n]);
    return [...titled(first), strip(own, length), ends(clock(0), clock(length)), ...shares(own)];
  });
  player.ontimeupdate = () => {
    const now = player.currentTime;
    for (const playhead of document.querySelectorAll(".playhead")) playhead.style.left = across(now, length);
    rows.forEach((row, n) => {
      const current = row.start <= now && now < row.end;
      if (current && lines[n].ariaCurrent !== "true") reveal(lines[n]);
      lines[n].ariaCurrent = current;
    });
  };
  return [...strips, element("div", "stretches", lines), ...notes()];
}

/** Scroll the list alone. `scrollIntoView` would also move the page under the reader. */
function reveal({ parentElement: list, offsetTop: top, offsetHeight: height }) {
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + height - list.clientHeight));
}

const across = (seconds, length) => `${(100 * seconds) / length}%`;

function strip(answers, length) {
  const blocks = answers.map((answer) => {
    const place = { left: across(answer.start, length), width: across(answer.end - answer.start, length) };
    const height = percent(0.15 + 0.85 * strength(answer));
    const block = element("div", "", [], { ...colour(answer), ...place, height });
    return Object.assign(block, { title: wording(answer) });
  });
  const made = element("div", "track strip", [...blocks, element("div", "playhead")]);
  made.onclick = ({ clientX }) => {
    const { left, width } = made.getBoundingClientRect();
    playFrom((length * (clientX - left)) / width);
  };
  return made;
}

/** One row of a timeline, from its answers for all targets. */
function stretch(answers) {
  const [first, ...others] = answers;
  const keys = (declined(first) ? [first] : answers).map((answer) => {
    const name = answer.target && !declined(answer) ? `${answer.target} ` : "";
    return element("span", "key", name + wording(answer), colour(answer));
  });
  const hasPosterior = first.task.classes && !others.length && !declined(first);
  const line = element("button", "", [
    element("span", "faint", `${clock(first.start)} – ${clock(first.end)}`),
    element("span", "row", keys),
    element("span", "faint", hasPosterior ? percent(strength(first)) : ""),
  ]);
  line.onclick = () => playFrom(first.start);
  return line;
}

/** A legend, with each label's share of the time. */
function shares(answers) {
  if (!answers[0].task.classes) return [];
  const seconds = (some) => some.reduce((sum, each) => sum + each.end - each.start, 0);
  const keys = [...new Set(answers.map(wording))].map((text) => {
    const alike = answers.filter((each) => wording(each) === text);
    const share = element("span", "faint", ` ${percent(seconds(alike) / seconds(answers))}`);
    return element("span", "key", [text, share], colour(alike[0]));
  });
  return [element("div", "row", [element("span", "faint", "By time:"), ...keys])];
}

function playFrom(seconds) {
  player.currentTime = seconds;
  player.play().catch((error) => {
    if (error.name === "NotSupportedError") complain("This browser cannot play the file.");
  });
}

// Recordings

function load(blob, title) {
  asking?.abort();
  clip = blob;
  $("title").textContent = title;
  $("clip").hidden = false;
  $("save-audio").hidden = blob instanceof File;
  $("channel").value = "";
  player.onloadedmetadata = player.onerror = player.ontimeupdate = null;
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(blob);
}

function take(file) {
  load(file, file.name);
  // The server reads formats that the browser cannot play, so an error is no reason to stop.
  player.onloadedmetadata = player.onerror = () => {
    player.onloadedmetadata = player.onerror = null;
    // Nor can it tell their length, or that of a WebM file that was written while recording.
    const unknown = !Number.isFinite(player.duration);
    $("timeline").checked = unknown || player.duration > LONG_SECONDS;
    ask(unknown);
  };
}

/** Show each row as it comes, until the recording is stopped. */
async function record() {
  const rows = [], draw = () => show(rows, timeline(rows, microphone.seconds()));
  microphone = await listen($("token").value.trim(), (row) => {
    rows.push(row);
    draw();
    reveal($("answer").querySelector(".stretches").lastChild);
    $("latest").textContent = (declined(row) ? [row] : answersIn(row)).map(wording).join(" · ");
  });
  load(new Blob(), "Your recording");
  show([], []);
  complain("");
  showRecording(true);
  const ticking = setInterval(() => ($("record").textContent = `Stop ${clock(microphone.seconds())}`), 100);
  const { recording, fault } = await microphone.ended;
  clearInterval(ticking);
  showRecording(false);
  load(recording, "Your recording");
  $("timeline").checked = true;
  draw();
  $("clip").hidden = !microphone.seconds();
  if (fault) throw new Error(fault);
}

function showRecording(live) {
  Object.assign($("record"), { textContent: live ? "Stop" : "Record", className: live ? "recording" : "" });
  Object.assign($("latest"), { textContent: "Listening…", hidden: !live });
  $("clip").classList.toggle("live", live);
  $("choose").disabled = live;
  $("answer").ariaLive = live ? "off" : "polite"; // Or each new row would have all others read out.
}

// Saving

/** As `boaw predict` writes it: text that a spreadsheet would run gets an apostrophe. */
function cell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^(\t|\s*[=+\-@])/.test(value) && Number.isNaN(Number(value)) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

const clipName = () => clip.name ?? "recording.wav";

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(element("a", ""), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

function saveAnswers() {
  const channel = $("channel").value && { channel: $("channel").value };
  const rows = shown.map(({ row, ...answer }) => ({ file: clipName(), ...answer, ...channel }));
  const lines = [Object.keys(rows[0]), ...rows.map(Object.values)].map((cells) => `${cells.map(cell)}\n`);
  save(new Blob(lines, { type: "text/csv" }), `${clipName().replace(/\.[^.]*$/, "")}.csv`);
}

// Controls

const attempt = (action) => action().then(() => complain(""), (error) => complain(error.message));
const takeFirst = ([file]) => model && file && !microphone && take(file);

$("login").onsubmit = (event) => {
  event.preventDefault();
  attempt(meetModel);
};
$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  takeFirst(target.files);
  target.value = "";
};
$("record").onclick = async () => {
  if (microphone) return microphone.stop?.();
  microphone = {}; // While the browser asks for it. A disabled button would lose the focus.
  await attempt(record);
  microphone = null;
};
$("save-answers").onclick = saveAnswers;
$("save-audio").onclick = () => save(clip, clipName());
$("timeline").onchange = $("channel").onchange = () => ask();
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") takeFirst(event.dataTransfer.files);
};
attempt(meetModel);

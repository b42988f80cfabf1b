// Plays the listed clips from a folder that the reader chooses. The page itself has no audio, and
// may not use the network.
const picker = document.querySelector("#folder"), audio = new Audio();
let asked, playing, context, source;

const parts = path => path.normalize().split(/[\\/]/).reverse();

// Give the files of the clip's size whose paths end most like its name. Of several corpora, prefer
// the clip's own.
function candidates({file, bytes, corpus}) {
  const wanted = parts(file);
  const rated = [...picker.files].filter(each => each.size == bytes).map(each => {
    const own = parts(each.webkitRelativePath);
    const differs = wanted.findIndex((part, i) => part !== own[i]);
    const alike = differs < 0 ? wanted.length : differs;
    const named = alike || own[0].replace(/\.[^.]*$/, "") === wanted[0];
    return {each, rating: named ? 1 + 2 * alike + own.includes(corpus) : 0};
  });
  const top = rated.reduce((most, {rating}) => Math.max(most, rating), 1);
  return rated.filter(({rating}) => rating === top).map(({each}) => each);
}

function say(button, text) {
  document.querySelector(".trouble")?.remove();
  if (!text) return;
  const row = button.closest("tr"), note = document.createElement("tr");
  note.className = "trouble";
  Object.assign(note.insertCell(), {colSpan: row.cells.length, role: "alert", textContent: text});
  row.after(note);
}

function mark(button) {
  playing?.setAttribute("aria-pressed", false);
  (playing = button)?.setAttribute("aria-pressed", true);
}

function route(channel) {
  if (!channel && !source) return;
  context ??= new AudioContext();
  source ??= context.createMediaElementSource(audio);
  source.disconnect();
  const last = channel ? source.connect(context.createChannelSplitter(32)) : source;
  last.connect(context.destination, channel ? channel - 1 : 0);
}

async function play(button) {
  const {start, end, channel} = button.dataset, found = candidates(button.dataset);
  if (found.length !== 1) {
    picker.value = "";
    const trouble = found.length ? "several such files" : "no file of this name and size";
    return say(button, `That folder has ${trouble}. Press again to choose another folder.`);
  }
  say(button, "");
  URL.revokeObjectURL(audio.src.split("#")[0]);
  audio.src = `${URL.createObjectURL(found[0])}#t=${start ?? 0}${end ? `,${end}` : ""}`;
  route(channel);
  mark(button);
  try {
    await audio.play();
  } catch (error) {
    if (error.name === "AbortError") return;
    mark(undefined);
    say(button, "This browser cannot play that file.");
  }
}

audio.onpause = () => mark(undefined);
picker.onchange = () => picker.files.length && play(asked);
for (const button of document.querySelectorAll("button.play")) {
  button.onclick = () => {
    asked = button;
    if (button === playing) audio.pause();
    else if (picker.files.length) play(button);
    else picker.click();
  };
}

// In MLflow's sandboxed frame, a link within the page does not scroll by itself.
for (const link of document.querySelectorAll("a[href^='#']")) {
  link.onclick = () => document.getElementById(link.getAttribute("href").slice(1)).scrollIntoView();
}

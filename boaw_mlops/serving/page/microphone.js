// Sends the microphone to the server's /live, and keeps what was said.

/** Start to record. `ended` gives the recording as WAV, and a `fault` if the server broke off. */
export async function listen(token, onRow) {
  if (!navigator.mediaDevices) throw new Error("Browsers record only over HTTPS or on localhost.");
  // The browser's clean-up would change how the voice sounds.
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Error(`The microphone cannot be used: ${error.message}`);
  });
  const context = new AudioContext(), packets = [];
  await context.audioWorklet.addModule("tap.js");
  const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
  const tap = new AudioWorkletNode(context, "tap", mono);
  const socket = connect(context.sampleRate, token);
  let fault = "The connection to the server was lost.";

  function release() {
    tap.port.onmessage = null;
    for (const track of stream.getTracks()) track.stop();
    if (context.state !== "closed") context.close();
  }

  function stop() {
    release();
    socket.readyState === WebSocket.OPEN ? socket.send("end") : socket.close();
  }

  tap.port.onmessage = ({ data }) => {
    packets.push(data);
    if (socket.readyState === WebSocket.OPEN) socket.send(data);
  };
  stream.getTracks()[0].onended = stop;
  socket.onopen = () => context.createMediaStreamSource(stream).connect(tap);
  socket.onmessage = ({ data }) => {
    const row = JSON.parse(data);
    row.error_code ? (fault = row.message) : onRow(row);
  };
  const ended = new Promise((resolve) => {
    socket.onclose = ({ code }) => {
      release();
      resolve({ recording: wav(packets, context.sampleRate), fault: code === 1000 ? "" : fault });
    };
  });
  return { stop, ended, seconds: () => packets.length / 10 };
}

function connect(rate, token) {
  const url = new URL(`live?rate=${Math.round(rate)}`, location.href.replace(/^http/, "ws"));
  const hex = [...token].map((letter) => letter.charCodeAt(0).toString(16)).join("");
  return new WebSocket(url, ["boaw", ...(token ? [`bearer.${hex}`] : [])]);
}

function wav(packets, rate) {
  const size = packets.reduce((sum, packet) => sum + packet.byteLength, 0);
  const header = [
    "RIFF", Uint32Array.of(36 + size), "WAVEfmt ", Uint32Array.of(16), Uint16Array.of(1, 1),
    Uint32Array.of(rate, 2 * rate), Uint16Array.of(2, 16), "data", Uint32Array.of(size),
  ];
  return new Blob([...header, ...packets], { type: "audio/wav" });
}

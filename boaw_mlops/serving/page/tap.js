// Runs in the browser's audio thread, and passes the microphone's samples on as 16-bit integers.

const PACKET = Math.round(sampleRate / 10);

registerProcessor("tap", class extends AudioWorkletProcessor {
  packet = new Int16Array(PACKET);
  filled = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.packet[this.filled++] = Math.max(-32768, Math.min(32767, Math.round(32768 * sample)));
      if (this.filled === PACKET) {
        this.port.postMessage(this.packet);
        this.filled = 0;
      }
    }
    return true;
  }
});

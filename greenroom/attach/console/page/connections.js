// The page's two WebSockets. server.py describes their messages.

export const WRONG_KEY = 4001, FULL = 4002, ENDED = 4003;
const RETRY_MS = 1000, OPENING_MS = 5000, PICTURE_MS = 90_000;

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function open(path, key) {
  const socket = new WebSocket(location.origin.replace(/^http/, "ws") + path);
  socket.onopen = () => socket.send(JSON.stringify({ key }));
  return socket;
}

/** A cut network closes nothing by itself, so a socket that falls silent is given up. */
function abandon(socket) {
  socket.onmessage = socket.onclose = null;
  socket.close();
}

/** State comes in, and keys go out. It connects again by itself, unless the key is wrong. */
export class Control {
  constructor(key, onNews, onLoss) {
    Object.assign(this, { key, onNews, onLoss });
    this.connect();
  }

  connect() {
    let silenceMs = OPENING_MS;
    const socket = (this.socket = open("/control", this.key));
    const lose = ({ code, reason } = {}) => {
      clearTimeout(watch);
      abandon(socket);
      this.onLoss(code, reason);
      if (code !== WRONG_KEY) setTimeout(() => this.connect(), RETRY_MS);
    };
    let watch = setTimeout(lose, silenceMs);
    socket.onclose = lose;
    socket.onmessage = ({ data }) => {
      const news = JSON.parse(data);
      if (news.timeout) silenceMs = 1000 * news.timeout;
      clearTimeout(watch);
      watch = setTimeout(lose, silenceMs);
      this.onNews(news);
      this.send({}); // last, so that a page which cannot show the state counts as lost
    };
  }

  send(message) {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify(message));
  }
}

/** Asks for one set of pictures at a time, so that none queue up on a slow network. */
export class Pictures {
  constructor(key) {
    this.key = key;
  }

  /** Gives the answer's facts, and calls `draw(camera, bitmap, facts)` for each picture. */
  async fetch(request, draw) {
    try {
      const [facts, ...jpegs] = await this.exchange(request);
      for (const [index, name] of facts.cameras.entries()) {
        const bitmap = await createImageBitmap(jpegs[index]);
        draw(name, bitmap, facts);
        bitmap.close();
      }
      return facts;
    } catch {
      this.reset();
      await pause(RETRY_MS);
      return { error: "The pictures have lost their connection." };
    }
  }

  exchange(request) {
    if (this.socket?.readyState !== WebSocket.OPEN) this.socket = open("/pictures", this.key);
    const socket = this.socket, parts = [];
    const ask = () => socket.send(JSON.stringify(request));
    let watch;
    return new Promise((resolve, reject) => {
      watch = setTimeout(reject, PICTURE_MS);
      socket.onclose = reject;
      socket.onmessage = ({ data }) => {
        parts.push(parts.length ? data : JSON.parse(data));
        if (parts.length > parts[0].cameras.length) resolve(parts);
      };
      if (socket.readyState === WebSocket.OPEN) ask();
      else socket.addEventListener("open", ask);
    }).finally(() => clearTimeout(watch));
  }

  /** Drops the socket, and any exchange that a lost network has left hanging. */
  reset() {
    this.socket?.onclose?.();
    if (this.socket) abandon(this.socket);
    this.socket = null;
  }
}

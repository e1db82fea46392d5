"use strict";
const byId = id => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const starts = bars => bars.map(bar => Number(bar.dataset.start)).sort((a, b) => a - b);

const LAST_MOMENT = 0.15;  // seconds: too few frames for a browser to know as MP3
const sheet = byId("sheet"), scroller = byId("scroller"), seconds = Number(sheet.dataset.seconds);
const lanes = all(".lane"), player = byId("sound"), encoded = [], sounds = [];
// What the listener asked for, and the time at which the player's own clock is zero.
let current = 0, time = 0, playing = false, zoom = 1, zero = 0;
// Whether a sound is still starting, and whether a later choice waits for that.
let starting = false, waiting = false;

function receive(lane) {
  encoded[lane] = document.currentScript.previousElementSibling;
  if (lane === current) set({});
}

// A track is unpacked only when it is wanted, so a long page opens quickly.
function unpack(lane) {
  const text = atob([...encoded[lane].childNodes].map(comment => comment.data).join(""));
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return new Blob([bytes]);
}

// The sound is cut at the frame wanted. Left to seek in an hour, WebKit misses by half a minute.
function soundFrom(lane, start) {
  const size = Number(player.dataset.frameBytes), lasts = 8 * size / player.dataset.bitRate;
  const frame = Math.floor(start / lasts), sound = sounds[lane] ??= unpack(lane);
  return URL.createObjectURL(sound.slice(frame * size, sound.size, "audio/mpeg"));
}

const now = () => playing && !waiting && player.readyState ? Math.min(Math.max(zero + player.currentTime, time), seconds) : time;

function set({lane = current, to = now(), play = playing}) {
  [current, time] = [lane, Math.min(Math.max(to, 0), seconds)];
  playing = play && time < seconds - LAST_MOMENT;
  // WebKit can freeze if a sound is dropped while it starts.
  waiting = starting;
  if (!waiting) load();
  show();
}

function load() {
  const file = lanes[current].dataset.file, former = player.src;
  starting = playing && Boolean(file || encoded[current]);
  if (starting) {
    zero = file ? 0 : time;
    player.src = file ? `${file}#t=${time.toFixed(3)}` : soundFrom(current, time);
    player.play().then(() => started(true), () => started(false));
  } else {
    player.removeAttribute("src");
    player.load();
  }
  URL.revokeObjectURL(former);
}

function started(well) {
  starting = false;
  if (waiting) return set({to: time});
  playing = well;
  show();
}

function go(wish) {
  set(wish);
  if (!inView(time)) bringIntoView(time);
}

const toggle = () => set({play: !playing, to: !playing && time >= seconds - LAST_MOMENT ? 0 : now()});

function skip(times, forward) {
  // Going back just after a start leads to the one before it.
  const to = forward ? times.find(t => t > now() + 0.05) : times.filter(t => t < now() - 1).pop();
  if (to !== undefined) go({to});
}

function turns() {
  const own = all(".turn", lanes[current]);
  return starts(own.length ? own : all(".turn"));
}

function nextOverlap() {
  const times = starts(all(".overlap"));
  if (times.length) go({to: times.find(t => t > now() + 0.05) ?? times[0], play: true});
}

function clock(t) {
  const [hours, minutes, rest] = [t / 3600, t / 60 % 60, t % 60].map(Math.floor);
  const two = n => String(n).padStart(2, "0");
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(rest)}`;
}

function show() {
  byId("cursor").style.left = `max(3px, ${100 * time / seconds}%)`;
  byId("position").value = time;
  byId("position").ariaValueText = byId("clock").textContent = clock(time);
  byId("play").textContent = playing ? "Pause" : "Play";
  byId("hearing").textContent = lanes[current].querySelector("bdi").textContent;
  byId("failure").hidden = !player.error;
  all(".track").forEach((button, n) => button.setAttribute("aria-pressed", n === current));
}

const across = t => t / seconds * sheet.clientWidth;
const inView = t => Math.abs(across(t) - scroller.scrollLeft - scroller.clientWidth / 2) <= scroller.clientWidth / 2 + 1;
const bringIntoView = t => scroller.scrollLeft = across(t) - scroller.clientWidth / 10;

function advance() {
  const before = time;
  time = now();
  // The view follows only a cursor that runs out of it, so it stays where it was scrolled to.
  if (inView(before) && !inView(time)) bringIntoView(time);
  show();
}

function magnify(factor) {
  const middle = (scroller.scrollLeft + scroller.clientWidth / 2) / sheet.clientWidth * seconds;
  const pivot = inView(time) ? time : middle, place = across(pivot) - scroller.scrollLeft;
  zoom = Math.min(Math.max(zoom * factor, 1), seconds > 300 ? 64 : 16);
  sheet.style.width = `${100 * zoom}%`;
  scroller.scrollLeft = across(pivot) - place;
  const step = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800].find(s => across(s) >= 60) ?? 3600;
  byId("ruler").replaceChildren(...Array.from({length: Math.ceil((across(seconds) - 45) / across(step))}, (_, n) => {
    const mark = document.createElement("span");
    mark.style.left = `${100 * n * step / seconds}%`;
    mark.textContent = clock(n * step);
    return mark;
  }));
}

const pointedAt = event => (event.clientX - sheet.getBoundingClientRect().left) / sheet.clientWidth * seconds;

player.ontimeupdate = advance;
player.onended = () => waiting || set({to: seconds});
player.onerror = () => { playing = false; show(); };
// The system can pause and play too, as for a call or a key on a headset.
player.onplay = player.onpause = () => { if (player.readyState && !starting) playing = !player.paused; show(); };
lanes.forEach((element, lane) => {
  element.querySelector(".track").onclick = () => set({lane});
  for (const part of all(".bars, img", element))
    part.onclick = event => set({lane, to: Number(event.target.dataset.start ?? pointedAt(event)), play: true});
});
for (const button of all(".go"))
  button.onclick = () => go({lane: Number(button.dataset.lane), to: Number(button.dataset.start ?? now()), play: true});
byId("ruler").onclick = event => set({to: pointedAt(event)});
byId("position").oninput = event => go({to: Number(event.target.value)});
byId("speed").onchange = event => player.playbackRate = player.defaultPlaybackRate = Number(event.target.value);
window.onresize = () => magnify(1);

const keys = {
  " ": byId("play").onclick = toggle,
  p: byId("earlier").onclick = () => skip(turns(), false),
  n: byId("later").onclick = () => skip(turns(), true),
  o: byId("together").onclick = nextOverlap,
  "-": byId("out").onclick = () => magnify(0.5),
  "+": byId("in").onclick = () => magnify(2),
  "=": () => magnify(2),
  r: () => set({lane: lanes.length - 1}),
  t: () => set({lane: (current + 1) % lanes.length}),
  arrowleft: () => go({to: now() - 5}),
  arrowright: () => go({to: now() + 5}),
};
lanes.slice(0, 10).forEach((_, lane) => keys[lane] = () => set({lane}));

document.onkeydown = event => {
  const act = keys[event.key.toLowerCase()], own = event.key === " " && event.target.matches("select, summary");
  if (!act || own || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act();
};
// Firefox would also press the button that has the focus.
document.onkeyup = event => { if (event.key === " " && event.target.matches("button")) event.preventDefault(); };
magnify(1);
show();

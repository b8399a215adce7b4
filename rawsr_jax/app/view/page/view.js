// Names and messages are only ever set as text.
const $ = (id) => document.getElementById(id);
const form = $("settings"), detail = $("detail");
const LARGEST_VIEW = 2560, STEP = 0.2;
const GEOMETRY = ["scale", "long_edge", "distortion"];
const FORMATS = { quality: "jpeg", depth: "tiff png", color_space: "tiff jpeg png", compress: "tiff dng" };

let names = [], file = 0, centre = { x: 0.5, y: 0.5 };

async function ask(path, query = {}, method = "GET") {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { method }).catch(() => {
    throw new Error("rawsr view is no longer running");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  const facts = response.headers.get("X-Facts");
  return facts ? { ...JSON.parse(facts), image: await createImageBitmap(await response.blob()) } : response.json();
}

function settings(only) {
  const changed = ([name, value]) => value && !(form[name].type === "range" && value === form[name].defaultValue);
  return { file, ...Object.fromEntries([...new FormData(form)].filter((e) => changed(e) && (!only || only.includes(e[0])))) };
}

const place = () => ({ ...centre, width: detail.width, height: detail.height });

// What the page shows, the most wanted first. Each is fetched again when its query changes.
const parts = {
  after: { path: "detail", query: () => ({ ...settings([...GEOMETRY, "exposure", "strength", "denoise"]), ...place() }) },
  whole: { path: "whole", query: () => settings(["exposure", "distortion"]) },
  commands: { path: "commands", query: () => settings() },
  before: { path: "detail", query: () => ({ ...settings([...GEOMETRY, "exposure"]), ...place(), before: 1 }) },
};
const thumbnails = new Set(); // in sight, and not fetched yet
let busy = false;

// One request at a time, so that a moving slider never builds a queue.
async function refresh() {
  draw();
  if (busy) return;
  busy = true;
  for (;;) {
    const part = Object.values(parts).find((part) => part.asked !== JSON.stringify(part.query()));
    document.body.ariaBusy = Boolean(part);
    if (part) await fetchPart(part);
    else if (thumbnails.size) await fetchThumbnail([...thumbnails][0]);
    else break;
  }
  busy = false;
}

async function fetchPart(part) {
  const query = part.query();
  part.asked = JSON.stringify(query);
  const got = await ask(part.path, query).catch((error) => ({ error: error.message }));
  if (query.file !== file) return;
  part.got?.image?.close();
  part.got = got;
  draw();
}

async function fetchThumbnail(button) {
  thumbnails.delete(button);
  try {
    paint(button.firstChild, (await ask("thumbnail", { file: button.value })).image);
  } catch (error) {
    button.className = "failed";
    button.title += `: ${error.message}`;
  }
}

function paint(canvas, image) {
  Object.assign(canvas, { width: image.width, height: image.height }).getContext("2d").drawImage(image, 0, 0);
}

// The view's corner in a result of that size. One that is smaller than the view is centred.
function corner({ width, height }) {
  const along = (share, whole, seen) =>
    whole < seen ? Math.floor((whole - seen) / 2) : Math.min(Math.max(Math.floor(share * whole - seen / 2 + 0.5), 0), whole - seen);
  return { x: along(centre.x, width, detail.width), y: along(centre.y, height, detail.height) };
}

function draw() {
  const [after, before, whole, commands] = ["after", "before", "whole", "commands"].map((name) => parts[name].got);
  const context = detail.getContext("2d"), split = Math.round((detail.width * $("divider").value) / 100);
  context.clearRect(0, 0, detail.width, detail.height);
  if (after?.image) {
    const { x, y } = corner(after);
    for (const [side, left, right] of [[before, 0, split], [after, split, detail.width]]) {
      context.save();
      context.beginPath();
      context.rect(left, 0, right - left, detail.height);
      context.clip();
      if (whole?.image) context.drawImage(whole.image, -x, -y, after.width, after.height); // until the pixels come
      if (side?.width === after.width) context.drawImage(side.image, side.x - x, side.y - y);
      context.restore();
    }
    context.fillStyle = "white";
    if (split > 0 && split < detail.width) context.fillRect(split, 0, 1, detail.height);
    const share = (n, all) => `${100 * Math.min(Math.max(n / all, 0), 1)}%`;
    Object.assign($("frame").style, {
      left: share(x, after.width), width: share(detail.width, after.width),
      top: share(y, after.height), height: share(detail.height, after.height),
    });
  }
  $("map").hidden = !whole?.image;
  if (whole?.image) paint($("whole"), whole.image);
  $("message").textContent = after ? (after.error ?? "") : "Opening…";
  $("notes").textContent = after?.image ? [`${after.width}x${after.height}`, ...(whole?.notes ?? [])].join("; ") : "";
  for (const kind of ["one", "all"]) $(`command-${kind}`).textContent = commands?.[kind] ?? commands?.error ?? "";
}

function choose(number) {
  if (!(number in names)) return;
  [file, centre] = [number, { x: 0.5, y: 0.5 }];
  for (const part of Object.values(parts)) part.got = part.asked = undefined;
  for (const button of $("strip").children) button.ariaCurrent = button.value == file;
  $("strip").children[file].scrollIntoView({ block: "nearest", inline: "nearest" });
  $("name").textContent = document.title = names[file];
  refresh();
}

function lookAt(x, y) {
  centre = { x: Math.min(Math.max(x, 0), 1), y: Math.min(Math.max(y, 0), 1) };
  refresh();
}

function move(across, down) {
  const size = parts.after.got;
  if (!size?.image) return;
  const { x, y } = corner(size);
  lookAt((x + detail.width / 2 + across) / size.width, (y + detail.height / 2 + down) / size.height);
}

function onDrag(element, handle) {
  let last;
  element.onpointermove = (event) => {
    if (element.hasPointerCapture(event.pointerId)) handle(event, last);
    last = event;
  };
  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    handle(event, (last = event));
  };
}

// Whole pixels of the screen, so that a slow drag loses nothing to rounding.
const travel = (from, to) => Math.round(to * devicePixelRatio) - Math.round(from * devicePixelRatio);
onDrag(detail, (now, last) => move(travel(now.x, last.x), travel(now.y, last.y)));
onDrag($("map"), (now) => {
  const { x, y, width, height } = $("whole").getBoundingClientRect();
  lookAt((now.x - x) / width, (now.y - y) / height);
});

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  const turn = { PageUp: -1, p: -1, PageDown: 1, n: 1 }[event.key];
  if (turn && !event.target.matches("select")) choose(file + turn);
  else if (arrow && !event.target.matches("input, select")) move(arrow[0] * STEP * detail.width, arrow[1] * STEP * detail.height);
  else return;
  event.preventDefault();
};

function readForm() {
  for (const output of form.querySelectorAll("output")) output.value = output.previousElementSibling.value;
  for (const [name, formats] of Object.entries(FORMATS)) form[name].disabled = !formats.includes(form.format.value);
  form.scale.disabled = Boolean(form.long_edge.value);
}

async function follow(request) {
  const status = await request.catch((error) => ({ lines: [{ status: "failed", text: error.message }] }));
  if (!status) return;
  const lines = status.stopped && !status.running ? [...status.lines, { text: "Stopped." }] : status.lines;
  const items = lines.map((line) => Object.assign(document.createElement("li"), { textContent: line.text, className: line.status ?? "" }));
  $("log").replaceChildren(...items.reverse());
  $("progress").value = status.share ?? 0;
  $("running").hidden = !status.running;
  $("export-one").disabled = $("export-all").disabled = Boolean(status.running);
  if (status.running) setTimeout(() => follow(ask("progress")), 200);
}

form.onsubmit = (event) => event.preventDefault();
form.oninput = () => (readForm(), refresh());
$("divider").oninput = draw;
$("export-one").onclick = () => follow(ask("export", settings(), "POST"));
$("export-all").onclick = () => follow(ask("export", { ...settings(), all: 1 }, "POST"));
$("stop").onclick = () => ask("stop", {}, "POST");

// One pixel of the result to each of the screen's.
function fitView() {
  for (const [side, room] of [["width", detail.parentNode.clientWidth], ["height", detail.parentNode.clientHeight]]) {
    detail[side] = Math.min(Math.max(Math.floor(room * devicePixelRatio), 1), LARGEST_VIEW);
    detail.style[side] = `${detail[side] / devicePixelRatio}px`;
  }
}

const inSight = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    inSight.unobserve(target);
    thumbnails.add(target);
  }
  refresh();
});
names = await ask("files");
for (const [number, name] of names.entries()) {
  const button = Object.assign(document.createElement("button"), { value: number, title: name, onclick: () => choose(number) });
  button.append(document.createElement("canvas"), name);
  inSight.observe($("strip").appendChild(button));
}
$("all").hidden = names.length < 2;
readForm();
fitView();
choose(0);
window.onresize = () => (fitView(), refresh());
follow(ask("progress"));

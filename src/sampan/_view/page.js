"use strict";
// Names come from the user's model. They reach the document only through textContent.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const view = $("view"), graph = $("graph"), search = $("search"), details = $("details");
const HEIGHT = data.height, MARGIN = 40, LISTED = 200;
const KINDS = {
  input: "Input", output: "Output", op: "Op", gradient: "Gradient", update: "Update",
  kernel: "Kernels of a product, a window or the like", loop: "Fused loop",
  python: "Run by NumPy or Python", problem: "Unknown, or not traced",
};
const state = { part: 0, fused: 0, selected: null, zoom: 1, found: [] };
const sheets = () => data.parts[state.part].sheets;
const sheet = () => sheets()[state.fused];
const isEnd = (box) => box.kind === "input" || box.kind === "output";
const counted = (count, one, many = one + "s") => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function shape(parent, tag, attributes, text = "") {
  const made = document.createElementNS(graph.namespaceURI, tag);
  for (const name in attributes) made.setAttribute(name, attributes[name]);
  made.textContent = text;
  return parent.appendChild(made);
}

function row(parent, left, right, action) {
  const made = add(parent, action ? "button" : "div", "", "row");
  add(made, "span", left);
  add(made, "span", right);
  made.onclick = action;
  return made;
}

// Drawing

function curve({ boxes }, [source, target, route]) {
  const from = boxes[source], to = boxes[target], points = route ?? [];
  // An edge leaves and enters on the side that it is bound for, so that several stay apart.
  const port = (box, x) => {
    const centre = box.x + box.width / 2, reach = box.width / 2 - 14;
    return centre + Math.max(-reach, Math.min(reach, (x - centre) / 3));
  };
  let x = port(from, points[0]?.[0] ?? to.x + to.width / 2), y = from.y + HEIGHT, line = `M${x} ${y}`;
  const end = port(to, points.at(-1)?.[0] ?? from.x + from.width / 2);
  for (const [nextX, nextY, length] of [...points.map((point) => [...point, HEIGHT]), [end, to.y - 6, 0]]) {
    const middle = (y + nextY) / 2;
    line += `C${x} ${middle} ${nextX} ${middle} ${nextX} ${nextY}v${length}`;
    [x, y] = [nextX, nextY + length];
  }
  return { line, head: `M${x - 4} ${y}h8l-4 6z` };
}

// Builds a sheet's elements, once. An edge with no route is a dashed stub at each end.
function build(each) {
  each.element = shape(graph, "g", {});
  for (const box of each.boxes) box.edges = [];
  for (const edge of each.edges) {
    const from = each.boxes[edge[0]], to = each.boxes[edge[1]];
    from.edges.push(edge);
    to.edges.push(edge);
    if (edge[2]) {
      const { line, head } = curve(each, edge);
      shape(each.element, "path", { d: line });
      shape(each.element, "path", { d: head, class: "heads" });
    } else {
      shape(each.element, "path", { d: `M${from.x + from.width - 8} ${from.y + HEIGHT}l10 13`, class: "far" });
      shape(each.element, "path", { d: `M${to.x + 8} ${to.y}l-10 -13`, class: "far" });
    }
  }
  each.lit = shape(each.element, "g", {});
  each.boxes.forEach((box, at) => {
    const attributes = { class: `box ${box.kind}`, transform: `translate(${box.x} ${box.y})`, "data-at": at };
    box.element = shape(each.element, "g", attributes);
    shape(box.element, "rect", { width: box.width, height: HEIGHT, rx: isEnd(box) ? 18 : 5 });
    box.label.forEach((text, line) => shape(box.element, "text", { x: box.width / 2, y: 19 + 17 * line }, text));
    const inner = box.ops.flatMap((op) => words(sheets()[0].boxes[op]));
    box.text = [...words(box), ...inner].join("\n").toLowerCase().replaceAll(", ", ",");
  });
}

function words(box) {
  const ports = [...box.inputs, ...box.outputs].flatMap((port) => port.slice(0, 2));
  return [box.title, ...ports, ...box.facts.map((fact) => fact.join("="))];
}

// Keeps the point of the view at (x, y) over the same point of the graph.
function zoom(factor, x = view.clientWidth / 2, y = view.clientHeight / 2) {
  const frame = view.getBoundingClientRect(), old = graph.getBoundingClientRect();
  const [left, top] = [(frame.left + x - old.left) / state.zoom, (frame.top + y - old.top) / state.zoom];
  const [width, height] = sheet().size.map((extent) => extent + 2 * MARGIN);
  state.zoom = Math.max(0.02, Math.min(3, factor));
  graph.setAttribute("viewBox", `${-MARGIN} ${-MARGIN} ${width} ${height}`);
  graph.setAttribute("width", width * state.zoom);
  graph.setAttribute("height", height * state.zoom);
  view.scrollTo(left * state.zoom - x, top * state.zoom - y);
}

function centre(box) {
  const [x, y] = [box.x + box.width / 2, box.y + HEIGHT / 2].map((at) => (at + MARGIN) * state.zoom);
  view.scrollTo(x - view.clientWidth / 2, y - view.clientHeight / 2);
}

function show(part, fused, at = null) {
  sheet().boxes[state.selected]?.element.classList.remove("selected");
  Object.assign(state, { part, fused: data.parts[part].sheets[1].boxes.length ? fused : 0, selected: null });
  if (!sheet().element) build(sheet());
  graph.replaceChildren(sheet().element);
  $("parts").value = part;
  ["before", "after"].forEach((id, index) => {
    const count = sheets()[index].boxes.filter((box) => !isEnd(box)).length;
    $(id).textContent = index ? `After fusion: ${counted(count, "step")}` : `Before fusion: ${counted(count, "op")}`;
    $(id).setAttribute("aria-pressed", index === state.fused);
  });
  $("after").disabled = !sheets()[1].boxes.length;
  zoom(state.zoom);
  find();
  if (at === null && sheet().boxes.length) centre(sheet().boxes[0]);
  go(at);
}

// Selection

// The boxes of the other sheet that stand for this one.
function twins(at) {
  const box = sheet().boxes[at], others = sheets()[1 - state.fused].boxes;
  if (state.fused && !isEnd(box)) return box.ops;
  const matches = isEnd(box) ? (x) => x.kind === box.kind && x.title === box.title : (x) => x.ops.includes(at);
  return others.flatMap((other, index) => (matches(other) ? [index] : []));
}

// Goes to the other sheet, at the selected box or at the nearest one in view that has a twin.
function flip() {
  if (!sheets()[1].boxes.length) return;
  const { boxes } = sheet(), chosen = state.selected === null ? undefined : twins(state.selected)[0];
  const middle = (view.scrollTop + view.clientHeight / 2) / state.zoom, moved = view.scrollTop > 0;
  const near = [...boxes.keys()].sort((a, b) => Math.abs(boxes[a].y - middle) - Math.abs(boxes[b].y - middle));
  const anchor = near.find((at) => twins(at).length), twin = anchor === undefined ? null : twins(anchor)[0];
  show(state.part, 1 - state.fused, chosen ?? null);
  if (chosen === undefined && moved && twin !== null) centre(sheet().boxes[twin]);
}

function go(at) {
  select(at);
  if (at === null) return;
  if (state.zoom < 0.6) zoom(1);
  centre(sheet().boxes[at]);
}

function select(at) {
  const { boxes, lit } = sheet(), box = boxes[at];
  boxes[state.selected]?.element.classList.remove("selected");
  state.selected = at;
  box?.element.classList.add("selected");
  lit.replaceChildren();
  for (const edge of box?.edges ?? []) shape(lit, "path", { d: curve(sheet(), edge).line, class: edge[2] ? "lit" : "lit far" });
  [...$("results").children].forEach((item, index) => item.classList.toggle("current", state.found[index] === at));
  details.replaceChildren();
  if (box) describe(box, at);
  else explain();
}

function section(title, items, draw) {
  if (items.length) add(details, "h3", title);
  items.forEach(draw);
}

function describe(box, at) {
  const { boxes } = sheet(), others = sheets()[1 - state.fused].boxes, linked = isEnd(box) ? [] : twins(at);
  add(details, "h2", box.title);
  add(details, "p", KINDS[box.kind]);
  section("Inputs", box.inputs, ([name, type, source]) => row(details, name, type, source === null ? null : () => go(source)));
  section("Outputs", box.outputs, ([name, type]) => row(details, name, type, null));
  const users = box.edges.filter((edge) => edge[0] === at).map((edge) => edge[1]);
  section("Used by", users, (user) => row(details, boxes[user].title, boxes[user].label[1], () => go(user)));
  section("Runs", box.parts, (part) => row(details, data.parts[part]?.title ?? "?", "", data.parts[part] && (() => show(part, state.fused))));
  section(state.fused ? "Made from" : "After fusion", linked, (twin) =>
    row(details, others[twin].title, others[twin].label[1], () => show(state.part, 1 - state.fused, twin)));
  if (!state.fused && !isEnd(box) && others.length && !linked.length) {
    add(details, "h3", "After fusion");
    add(details, "p", "No step of its own: it is a view, a constant, folded into another op, a repeat of one, or unused.");
  }
  section("Details", box.facts, ([name, value]) => row(details, name, value, null));
}

function explain() {
  add(details, "p", "Click a box for its inputs, attributes and kernels. Weights and numbers are listed there.");
  section("Colours", [...new Set(sheet().boxes.map((box) => box.kind))], (kind) => add(details, "div", KINDS[kind], `key ${kind}`));
  const keys = [["/", "search"], ["Enter", "next match"], ["f", "before or after fusion"], ["Arrows", "walk from a selected box"],
    ["Ctrl + wheel", "zoom"], ["Esc", "clear"]];
  section("Keys", keys, ([key, meaning]) => row(details, key, meaning, null));
  add(details, "p", "A dashed stub is a long edge. It is drawn while one of its ends is selected.");
}

// Search

// Every word must occur in the box. A title in quotes matches only itself.
function find() {
  const query = search.value.trim(), { boxes } = sheet(), results = $("results");
  const terms = query.toLowerCase().replace(/,\s+/g, ",").split(/\s+/), title = /^"(.*)"$/s.exec(query)?.[1];
  const matches = (box) => query !== "" && (title === undefined ? terms.every((term) => box.text.includes(term)) : box.title === title);
  state.found = [...boxes.keys()].filter((at) => boxes[at].element.classList.toggle("found", matches(boxes[at])));
  // A word also occurs in the names and lines of an op's neighbours, so those that have it in their titles go first.
  const named = (at) => terms.filter((term) => boxes[at].title.toLowerCase().includes(term)).length;
  state.found.sort((a, b) => named(b) - named(a));
  results.replaceChildren();
  if (query) {
    const more = state.found.length > LISTED ? `, the first ${LISTED} listed` : "";
    $("count").textContent = counted(state.found.length, "match", "matches") + more;
    for (const at of state.found.slice(0, LISTED)) row(results, boxes[at].title, boxes[at].label[1], () => go(at));
    return;
  }
  const census = new Map();
  for (const box of boxes) if (!isEnd(box)) census.set(box.title, (census.get(box.title) ?? 0) + 1);
  $("count").textContent = counted(census.size, "kind");
  for (const [name, count] of [...census].sort((a, b) => b[1] - a[1])) {
    row(results, name, count, () => { search.value = `"${name}"`; find(); step(1); search.focus(); });
  }
}

function step(by) {
  const { found } = state, now = found.indexOf(state.selected);
  if (found.length) go(found.at(now < 0 ? Math.min(by, 0) : (now + by) % found.length));
}

function walk(key) {
  const { boxes } = sheet(), at = state.selected, box = boxes[at];
  const beside = (sign) => [...boxes.keys()].filter((other) => boxes[other].y === box.y && sign * (boxes[other].x - box.x) > 0);
  const joined = (end) => box.edges.map((edge) => edge[end]).filter((other) => other !== at);
  const choices = { ArrowUp: joined(0), ArrowDown: joined(1), ArrowLeft: beside(-1), ArrowRight: beside(1) }[key];
  const distance = (other) => Math.hypot(boxes[other].x - box.x, boxes[other].y - box.y);
  if (choices.length) go(choices.sort((a, b) => distance(a) - distance(b))[0]);
}

// Events

document.onkeydown = (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target === $("parts")) return;
  if (key === "Escape") { search.value = ""; find(); select(null); view.focus(); }
  else if (target === search) { if (key !== "Enter") return; step(event.shiftKey ? -1 : 1); }
  else if (key === "/") { search.focus(); search.select(); }
  else if (key === "f") flip();
  else if (key.startsWith("Arrow") && state.selected !== null) walk(key);
  else return;
  event.preventDefault();
};

let dragged = 0;
view.onpointerdown = () => { dragged = 0; };
view.onpointermove = (event) => {
  if (event.buttons !== 1 || event.pointerType !== "mouse") return;
  dragged += Math.hypot(event.movementX, event.movementY);
  view.scrollBy(-event.movementX, -event.movementY);
};
view.onclick = (event) => {
  const hit = event.target.closest(".box");
  if (dragged < 5) select(hit && Number(hit.dataset.at));
};
view.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  const frame = view.getBoundingClientRect();
  zoom(state.zoom * Math.exp(-event.deltaY / 400), event.clientX - frame.left, event.clientY - frame.top);
}, { passive: false });

search.oninput = find;
$("before").onclick = () => state.fused && flip();
$("after").onclick = () => state.fused || flip();
$("smaller").onclick = () => zoom(state.zoom / 1.4);
$("larger").onclick = () => zoom(state.zoom * 1.4);
$("fit").onclick = () => {
  const [width, height] = sheet().size.map((extent) => extent + 2 * MARGIN);
  // A deep graph would shrink to a thread, so it is only made to fit across.
  zoom(Math.min(1, view.clientWidth / width, Math.max(0.3, view.clientHeight / height)));
};
$("parts").onchange = () => show(Number($("parts").value), state.fused);

document.title = $("title").textContent = data.title;
data.notes.forEach((note) => add($("notes"), "p", note));
data.parts.forEach((part, at) => { add($("parts"), "option", part.title).value = at; });
$("notes").hidden = !data.notes.length;
$("parts").hidden = data.parts.length < 2;
show(0, 0);

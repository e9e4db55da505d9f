// Shows one user at a time, and moves on only once the server has saved the verdict.
// Values from the log only ever become text nodes, so none of them can be markup.
"use strict";

const UNITS = [["days", 86400], ["hours", 3600], ["minutes", 60], ["seconds", 1]];
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
let current = null;
let busy = false;

function element(tag, children, className = "") {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...[children].flat());
  return node;
}

function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? UNITS.at(-1);
  return `${count(Math.round(seconds / size))} ${unit}`;
}

// Each event is a bar at its time. The longer the pause before it, the taller it is.
function timeline(times) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  const span = times.at(-1) - times[0];
  const bars = times.map((time, i) => {
    const pause = i ? Math.log1p((time - times[i - 1]) / 1000) / Math.log1p(7 * 86400) : 1;
    return `M${span ? 5 + (990 * (time - times[0])) / span : 500} 100v${-8 - 88 * Math.min(1, pause)}`;
  });
  path.setAttribute("d", bars.join(""));
  svg.setAttribute("viewBox", "0 0 1000 100");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.append(path);
  const length = span ? `The timeline spans ${duration(span / 1000)}.` : "All events are at one time.";
  return [svg, element("p", `${length} A taller bar follows a longer pause.`, "note")];
}

function table(header, rows) {
  const row = (tag, cells) => element("tr", cells.map((cell) => element(tag, cell)));
  return element("div", element("table", [row("th", header), ...rows.map((cells) => row("td", cells))]), "scroll");
}

function card(user, title, note, reasons) {
  const shown = user.rows.length < user.events ? `The latest ${user.rows.length} of ` : "";
  const [names, values] = [0, 1].map((i) => user.attributes.map((pair) => pair[i]));
  return [
    element("h2", [title, element("span", user.id, "id")]),
    element("p", note, "note"),
    element("ul", reasons.map((reason) => element("li", reason)), "reasons"),
    ...(user.times.length ? timeline(user.times) : []),
    ...(names.length ? [element("h3", "Attributes"), table(names, [values])] : []),
    element("h3", `${shown}${count(user.events)} ${user.events === 1 ? "event" : "events"}`),
    table(user.columns, user.rows),
  ];
}

function show({ user, example, counts, notices }) {
  current = user;
  byId("notice").textContent = notices.join("\n");
  byId("counts").textContent =
    `Bots: ${count(counts.bots)}. Humans: ${count(counts.humans)}. Drawn at random: ${count(counts.random)}.`;
  if (user) {
    const flag = user.flagged === null ? "" : `, and is ${user.flagged ? "" : "not "}above the last run's threshold`;
    // Verdicts on random users check the score, so the score must not sway them.
    const note = user.picked === "random"
      ? "This user was drawn at random, so its score is not shown. Anyone differs from the others in something."
      : `This user has rank ${count(user.rank)} of ${count(counts.users)} by bot score${flag}.`;
    byId("user").replaceChildren(...card(user, "User ", note, user.reasons));
  } else {
    byId("user").replaceChildren(element("h2", "Nobody is left to review."));
  }
  const title = example.known ? "A typical known human: " : "A typical user: ";
  byId("example").replaceChildren(...card(example, title, "For comparison.", []));
}

async function ask(route, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let problem = "";
  try {
    const response = await fetch(route, options);
    const answer = await response.json();
    if (response.ok) show(answer);
    else problem = answer.error ?? "The server refused this request.";
  } catch {
    problem = "The server does not answer, so this may not have been saved. Start `seqtab review` again, and repeat it.";
  }
  byId("error").textContent = problem;
}

// A key that is pressed before the next user is on the screen cannot be about that user.
function act(action) {
  if (busy || (action !== "undo" && !current)) return;
  busy = true;
  const request = action === "undo" ? ask("/undo", {}) : ask("/verdict", { id: current.id, verdict: action, picked: current.picked });
  request.finally(() => (busy = false));
}

for (const button of document.querySelectorAll("button")) {
  button.addEventListener("click", () => act(button.id));
}
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const button = [...document.querySelectorAll("button")].find((each) => each.dataset.key === event.key.toLowerCase());
  if (button) act(button.id);
});
ask("/state");

// Every page reads well without this script. It adds refreshing, search as you type, copying and writes.
"use strict";

const REFRESH_SECONDS = 30;
const FOCUSABLE = "a, button, summary, [tabindex]";
const TYPING_MS = 150;
const COPIED_MS = 1_500;
const OWN_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

// fetch() refuses an address that holds a password, and a page opened with one passes it on.
function address(relative) {
  return Object.assign(new URL(relative, location.href), { username: "", password: "" });
}

function decorate(root) {
  for (const time of root.querySelectorAll("time")) time.title = OWN_TIME.format(new Date(time.dateTime));
  for (const body of root.querySelectorAll(".body")) {
    body.scrollTop = (body.querySelector("mark")?.offsetTop ?? 0) - body.clientHeight / 2;
  }
}

// Replaces each element marked data-live with the one of the same id in a fresh copy of the page.
let latestRefresh = 0;
async function refresh(unless = () => false) {
  const mine = ++latestRefresh;
  const text = await fetch(address("")).then((answer) => (answer.ok ? answer.text() : null)).catch(() => null);
  if (mine !== latestRefresh || unless()) return;
  document.getElementById("offline").hidden = text !== null;
  if (text === null) return;
  const fresh = new DOMParser().parseFromString(text, "text/html");
  document.title = fresh.title;
  for (const old of document.querySelectorAll("[data-live]")) {
    const replacement = fresh.getElementById(old.id);
    if (replacement) replace(old, replacement);
  }
}

// The reader keeps their place: open folds, what they scrolled to within a box, and the keyboard's focus.
function replace(old, fresh) {
  const places = [...old.querySelectorAll("pre")].map((box) => [box.textContent, box.scrollLeft, box.scrollTop]);
  const focused = [...old.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const label = document.activeElement?.textContent;
  const folds = new Set([...old.querySelectorAll("details[open]")].map((fold) => fold.id));
  for (const fold of fresh.querySelectorAll("details[id]")) fold.open = folds.has(fold.id);
  old.replaceWith(fresh);
  decorate(fresh);
  for (const box of fresh.querySelectorAll("pre")) {
    const place = places.find(([text]) => text === box.textContent);
    if (place) box.scrollTo(place[1], place[2]);
  }
  const successor = fresh.querySelectorAll(FOCUSABLE)[focused];
  if (successor && successor.textContent === label) successor.focus({ preventScroll: true });
}

function isInUse() {
  const held = "dialog[open], [data-live] details[open]:not([id])";
  return Boolean(document.querySelector(held) || getSelection().toString());
}

function refreshIfSeen() {
  if (document.querySelector("[data-live]") && !document.hidden) refresh(isInUse);
}

function refreshLater() {
  const seconds = document.querySelector("[data-refresh-seconds]")?.dataset.refreshSeconds ?? REFRESH_SECONDS;
  setTimeout(() => {
    refreshIfSeen();
    refreshLater();
  }, 1_000 * seconds);
}

async function copy(button) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(button.dataset.copy);
  } else {
    // Plain HTTP off loopback has no clipboard API.
    const holder = Object.assign(document.createElement("textarea"), { value: button.dataset.copy });
    button.after(holder);
    holder.select();
    document.execCommand("copy");
    holder.remove();
  }
  button.dataset.label ??= button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = button.dataset.label), COPIED_MS);
}

// Sends a form's filled fields to the API as JSON, on top of those in data-fixed.
async function write(form, button) {
  const filled = [...new FormData(form)].filter(([, value]) => value !== "");
  const body = JSON.stringify({ ...JSON.parse(form.dataset.fixed ?? "{}"), ...Object.fromEntries(filled) });
  const output = form.querySelector("output");
  [button.disabled, output.value] = [true, ""];
  try {
    const headers = { "content-type": "application/json" };
    const answer = await fetch(address(form.dataset.api), { method: "POST", headers, body });
    const { detail, applied } = await answer.json();
    if (applied) return location.reload();
    output.value = answer.ok ? "Recorded. The monitor is busy, and will act on it shortly." : detail;
  } catch {
    output.value = "ToolPulse did not answer. Reload the page to see whether this took effect.";
  }
  button.disabled = false;
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-opens]")) document.getElementById(target.dataset.opens).showModal();
  if (target.matches("[data-closes]")) target.closest("dialog").close();
});

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.api) return;
  event.preventDefault();
  write(event.target, event.submitter);
});

let typing;
document.addEventListener("input", ({ target }) => {
  if (!target.matches("[type=search]")) return;
  clearTimeout(typing);
  typing = setTimeout(() => {
    history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
    refresh();
  }, TYPING_MS);
});

document.addEventListener("visibilitychange", refreshIfSeen);
refreshLater();
decorate(document);

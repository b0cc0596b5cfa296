// An input applies only to what was on screen. While an action is under way, or has failed, others are dropped.
import { byId } from "./elements.js";

let isBusy = false, failed = null, readyAt = 0;

async function attempt(action, isSlow) {
  isBusy = true;
  document.body.classList.add("busy");
  const slow = setTimeout(() => (byId("waiting").hidden = isSlow), 600);
  try {
    await action();
    failed = null;
  } catch (error) {
    failed = () => attempt(action, isSlow);
    byId("problem-text").textContent = error.message;
  }
  clearTimeout(slow);
  byId("waiting").hidden = true;
  byId("problem").hidden = !failed;
  document.body.classList.remove("busy");
  [isBusy, readyAt] = [false, performance.now()];
}

// The second click of a double click would land on whatever the first one brought up.
const isStale = (event) => event && (event.detail > 1 || event.repeat || event.timeStamp < readyAt);

export function act(event, action, isSlow = false) {
  if (!isBusy && !failed && !isStale(event)) attempt(action, isSlow);
}

export const isReady = () => !isBusy && !failed;

export function onClick(id, action, isSlow) {
  byId(id).onclick = (event) => act(event, action, isSlow);
}

byId("retry").onclick = () => isBusy || failed();
byId("give-up").onclick = () => location.reload();

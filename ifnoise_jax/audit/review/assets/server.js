// Talking to the server.
export const CANNOT_TELL = -3, UNANSWERED = -4, JUNK = -6;
export const newKey = () => crypto.randomUUID().replaceAll("-", "").slice(0, 12);
export const pageName = newKey();

const STOPPED = "The review has stopped. Earlier answers are safe: run `ifnoise review` again, and then try again.";

export async function ask(path, body) {
  const sending = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && sending).catch(() => {
    throw new Error(STOPPED);
  });
  if (response.ok) return response.json();
  throw new Error(await response.text());
}

// A service worker that keeps a copy of the folder, and answers from it when the network does not.

const PATIENCE_MS = 4000; // a phone that has left the server's network gets no answer, and no refusal
const copies = () => caches.open(registration.scope);

async function copyFolder() {
  const site = await (await fetch("site.json", { cache: "no-cache" })).json();
  await (await copies()).addAll(["./", "site.json", ...site.files]);
}

async function answer(request) {
  const cache = await copies();
  const copy = await cache.match(request, { ignoreSearch: true });
  if (!copy) return fetch(request);
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), PATIENCE_MS);
  const fresh = await fetch(copy.url, { cache: "no-cache", signal: patience.signal }).catch(() => null);
  clearTimeout(timer);
  if (!fresh?.ok || fresh.redirected) return copy;
  cache.put(copy.url, fresh.clone());
  return fresh;
}

addEventListener("install", (event) => event.waitUntil(copyFolder().then(() => skipWaiting())));
addEventListener("activate", (event) => event.waitUntil(clients.claim()));
addEventListener("fetch", (event) => event.respondWith(answer(event.request)));

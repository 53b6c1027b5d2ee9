// What the page keeps in the browser: one record for each model that has been opened at this address.

const finished = (request, event) =>
  new Promise((resolve, reject) => {
    request[event] = () => resolve(request.result);
    request.onerror = request.onabort = () =>
      reject(request.error ?? new Error("the browser's storage failed"));
  });

let database;

async function transact(mode, ask) {
  if (!database) {
    const opening = indexedDB.open("bitfleet");
    opening.onupgradeneeded = () => opening.result.createObjectStore("records", { keyPath: "key" });
    database = await finished(opening, "onsuccess");
    database.onclose = () => (database = null);
  }
  const transaction = database.transaction("records", mode);
  const request = ask(transaction.objectStore("records"));
  transaction.commit(); // now, in case the page is about to close
  await finished(transaction, "oncomplete");
  return request.result;
}

export const allRecords = () => transact("readonly", (records) => records.getAll());
export const putRecord = (record) => transact("readwrite", (records) => records.put(record));
export const deleteRecord = (key) => transact("readwrite", (records) => records.delete(key));

/** Resolves once no other tab has this record. Two would overwrite each other's lessons. */
export const ownRecord = (key, whileWaiting) =>
  new Promise((resolve) => {
    const timer = setTimeout(whileWaiting, 500);
    const hold = () => new Promise(() => resolve(clearTimeout(timer)));
    if (navigator.locks) navigator.locks.request(key, hold).catch(hold);
    else hold();
  });

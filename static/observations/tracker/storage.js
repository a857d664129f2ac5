// Storage and consent. Where storage is forbidden or full, the tracker works from memory.

const prefix = "darwin:" + key + ":";
const local = safe(() => localStorage)() ?? {};
const tab = safe(() => sessionStorage)() ?? {};
const get = safe((name, storage = local) => JSON.parse(storage[prefix + name]));
const set = safe((name, value, storage = local) =>
  value == null ? delete storage[prefix + name] : (storage[prefix + name] = JSON.stringify(value)));

let opted;
const allowed = () =>
  !navigator.globalPrivacyControl && opted != false && (get("consent") ?? opted ?? consent != "wait");

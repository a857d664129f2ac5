// What only some visitors need is loaded from overlay/: the overlay, and an admin's options.

// Each may add to an event before it is stored.
const extensions = [];
const extend = (action) => extensions.push(safe(action));
const modules = {};

const load = (name) =>
  (modules[name] ??= import(new URL(`overlay/${name}.js`, script.src))
    .then(({ start }) => start({ get, set, controls, pointer, native, nameOf, idOf, hashOf, address, toRoute, extend, emit, shared, allowed, key }))
    .catch(console.error));

const configure = () => get("settings")?.modules?.map(load);

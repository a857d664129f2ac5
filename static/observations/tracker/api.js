// What the application may call.

const count = (value) => max(0, round(value) || 0);
// The browser's latest task is stored for its other tabs, any of which may end it.
const taskOf = (id, tasks) => {
  const { ended } = get("task") ?? {};
  return tasks.find((task) => task?.fields?.taskId == toName(id) && task.fields.taskAttemptId != ended);
};
const close = (session, id) =>
  (session.tasks = session.tasks.filter((task) => task.fields.taskId != toName(id)));

const api = {
  error: uncaught, // for the stub, which queues those that come before the tracker
  track(name, properties) {
    if (name) emit("custom", { ...given(properties), name: toName(name) });
  },
  startTask(id) {
    const session = ready();
    if (session?.tasks.length < 50 && !taskOf(id, session.tasks)) {
      close(session, id);
      session.tasks.push({ fields: { taskId: toName(id), taskAttemptId: uuid() }, start: now() });
      set("task", session.tasks.at(-1));
      record("task_started");
    }
  },
  endTask(id, outcome = "success", properties) {
    const session = ready();
    const ended = session && taskOf(id, [...session.tasks, get("task")]);
    if (ended && /^(success|failed|abandoned)$/.test(outcome)) {
      close(session, id);
      set("task", { ended: ended.fields.taskAttemptId });
      const fields = { ...ended.fields, outcome, durationMs: max(0, now() - ended.start) };
      record(outcome == "success" ? "task_completed" : "task_failed", { ...fields, properties: given(properties) });
    }
  },
  search(queryLength, resultCount) {
    emit("search_performed", { queryLength: count(queryLength), resultCount: count(resultCount) });
  },
  validationError(field, errorCode = "invalid") {
    emit("validation_error", { fieldId: toName(field), errorCode: toName(errorCode) }, toName(field));
  },
  identify(id, properties) {
    id = String(id ?? "").slice(0, 200);
    if (!id) return;
    if (shared.userId && shared.userId != id) darwin.reset();
    shared.userId = id;
    shared.traits = given(properties);
    const session = ready();
    // Applications call this on every page, and only news is sent.
    const traits = JSON.stringify(shared.traits);
    if (session && (session.fields.userId != id || (properties && session.traits != traits))) {
      session.fields.userId = id;
      session.traits = traits;
      record("identified", { properties: shared.traits });
    }
  },
  reset() {
    endSession();
    set("task");
    set("variants");
    set("participant", (shared.userId = shared.traits = undefined));
  },
  // For the stub's `variant` and `variantsReady`, which need not wait for the settings.
  onVariants: (done) => load("variants").then(done),
  optIn() {
    set("consent", (shared.opted = true));
    ready();
  },
  optOut() {
    [...stored(), ...outbox].map(drop);
    set("settings");
    set("consent", (shared.opted = false));
    darwin.reset();
  },
};

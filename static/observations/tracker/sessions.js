// A session belongs to one tab, so its sequence has a single writer.
// The other parts report through `emit`.

let session, path, userId;

const record = (eventType, fields, time = now()) => {
  const event = {
    schemaVersion: 1,
    eventId: uuid(),
    studyId: "default",
    ...session.fields,
    source: navigator.webdriver ? "automated" : "real_user",
    occurredAt: new Date(time),
    sequence: session.sequence++,
    route: session.route,
    viewport: innerWidth < 768 ? "mobile" : innerWidth < 1024 ? "tablet" : "desktop",
    eventType,
    ...session.tasks.at(-1)?.fields,
    ...fields,
  };
  session.time = time;
  set("session", session, tab);
  if (outbox.size < 1000) {
    outbox.add(event);
    set(event.eventId, event);
  }
  sendAfter(1000);
};

const endSession = () => {
  if (session && allowed()) {
    record("session_ended", { durationMs: max(0, session.time - session.start) }, session.time);
  }
  set("session", (session = null), tab);
};

// Whether events may be recorded. Begins a session when none is open or 30 minutes lay idle.
const ready = () => {
  if (!allowed() || now() - session?.time > 18e5) endSession();
  if (!session && allowed()) {
    const participantId = get("participant") ?? uuid();
    set("participant", participantId);
    const fields = { participantId, sessionId: uuid(), appVersion, userId };
    session = { fields, route: toRoute(path), start: now(), sequence: 0, tasks: [] };
    record("session_started");
    record("page_view");
  }
  // A deployment in the middle of a task must not make it look abandoned.
  if (session) session.fields.appVersion = appVersion;
  return session;
};

const emit = (eventType, properties, targetId, fields) => {
  if (ready()) record(eventType, { properties, targetId, ...fields });
};

// Moves the session to the present address, by the browser's own buttons or otherwise.
const move = (browser) => {
  const index = window.navigation?.currentEntry?.index;
  const fromRoute = session.route;
  const route = toRoute(path);
  if (browser) {
    const direction = index > session.index ? "forward" : "back";
    emit("browser_navigation", { direction, fromRoute, toRoute: route });
  }
  session.route = route;
  session.index = index;
  return { fromRoute };
};

const changeRoute = (browser) => {
  if (path == address()) return;
  respond();
  endHover();
  ready();
  path = address();
  if (session) emit("route_changed", move(browser));
};

const show = (browser) => {
  // A duplicated tab gets a copy of a session whose page is still open, and must not go on with it.
  const stored = get("session", tab);
  session = stored?.hidden ? stored : null;
  userId = stored?.fields.userId;
  path = address();
  if (ready()) move(browser && session.route != toRoute(path));
  if (session?.hidden) {
    session.hidden = false;
    record("page_view");
  }
};

const hide = () => {
  endClicks();
  endHover();
  send([...outbox].reverse()); // the newest matter most; the rest wait for the next visit
};

watch("pushState replaceState", () => changeRoute(), history);
on("popstate", () => changeRoute(!(now() - click?.time < 300)));
on("pageshow", (event) => event.persisted && show(true));
on("visibilitychange", () => document.hidden && hide());
on("pagehide", () => {
  hide();
  if (session && allowed()) set("session", { ...session, hidden: true }, tab);
});

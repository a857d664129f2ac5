// Experiments (docs/experiments.md). It keeps Darwin's answers for this person in storage, where the
// snippet's stub finds them as the next page begins, and reports each one that the page has used.
//
// An answer is a number: 1 if the flag is on, plus 2 if the person is counted in an arm.
// `darwin.given` holds those that the page was given, so that none changes under it.

const ON = 1;
const COUNTED = 2;
const DAY = 864e5;

export const start = ({ get, set, extend, emit, shared, allowed, key }) => {
  const { darwin } = window;
  const given = (darwin.given ??= {});
  const reported = new Set();
  let participant = get("participant");
  let asked;
  let askedAt;
  let answered = Promise.resolve();

  const ask = async (context) => {
    try {
      // A plain-text body needs no preflight.
      const response = await fetch(new URL("../ofrep/v1/evaluate/flags?key=" + key, import.meta.url), {
        method: "POST",
        body: context,
        credentials: "omit",
        referrerPolicy: "no-referrer",
        signal: AbortSignal.timeout?.(1e4),
      });
      const { flags } = await response.json();
      const numbered = flags.map(({ key, value, metadata }) => [key, ON * value + COUNTED * metadata.counted]);
      return { until: Date.now() + DAY, flags: Object.fromEntries(numbered) };
    } catch {
      // Leaving a page fails its requests too, and the next page must still find its answers.
      await new Promise((resume) => setTimeout(resume, 200));
    }
  };

  const whoIsHere = () => {
    const participantId = allowed() && get("participant");
    const userId = shared.userId;
    return participantId && JSON.stringify({ context: { targetingKey: userId ?? participantId, participantId } });
  };

  // One at a time, so that an account finds the arm that its browser was just given.
  const refresh = () => {
    const context = whoIsHere();
    if (!context) set("variants");
    else if (context != asked || Date.now() - askedAt > 6e4) {
      askedAt = Date.now();
      answered = answered.then(() => ask(context)).then((answers) => whoIsHere() == context && set("variants", answers));
    }
    asked = context;
  };

  const report = (flag) => {
    if (given[flag] & COUNTED && !reported.has(flag)) {
      reported.add(flag);
      emit("exposed", { flag, variant: String(given[flag] % 2 == ON) });
    }
  };

  // A cookie shows one side in a preview or a replay, and is never counted.
  const forced = (flag) => ["0", "1"].find((side) => document.cookie.split("; ").includes(`darwin-flag-${flag}=${side}`));

  const stored = (flag) => {
    const answers = get("variants");
    return answers?.until > Date.now() && answers.flags[flag];
  };

  darwin.variant = (flag) => {
    try {
      if (!allowed()) given[flag] = +forced(flag) || 0;
      if (!Object.hasOwn(given, flag)) given[flag] = +(forced(flag) ?? stored(flag)) || 0;
      report(flag);
      return given[flag] % 2 == ON;
    } catch {
      return false;
    }
  };
  darwin.participantId = () => (allowed() && get("participant")) || null;

  extend(({ eventType }) => {
    // In a single-page application a new route is a new page.
    if (eventType == "route_changed") for (const flag in given) delete given[flag];
    // After a sign-out the page keeps its look, which says nothing of the next person's arm.
    if (eventType == "session_started" && participant != get("participant")) {
      participant = get("participant");
      for (const flag in given) given[flag] &= ON;
    }
    if (/^(route_changed|session_started|identified)$/.test(eventType)) {
      reported.clear();
      refresh();
    }
  });
  refresh();
  Object.keys(given).map(report);

  // A sign-in may ask again while the first answer is on its way.
  const settled = (awaited = answered) => awaited.then(() => (awaited == answered ? undefined : settled()));
  darwin.onVariants = (done) => void settled().then(done);
  return settled();
};

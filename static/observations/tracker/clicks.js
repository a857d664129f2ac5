// Clicks and their signals. `clicks` is a run of them on one element, waiting a second for the
// page to `respond`.

let responses = 0;
let press, click, clicks, clickTimer, typing;

const respond = () => {
  responses++;
};
const selected = () => getSelection().type == "Range";

const signal = (signal, { targetId, pointerType, fields }, count, windowMs, relatedTargetIds) =>
  emit("interaction_signal", { signal, count, windowMs, pointerType, relatedTargetIds }, targetId, fields);

const endClicks = () => {
  const ended = clicks;
  clicks = null;
  if (ended?.responses != responses) return;
  const { times, element, event, interactive } = ended;
  // A link that nothing intercepts is followed, however slowly or in whichever window.
  if (element.matches("[href]:not([href='#'])") && !event.defaultPrevented) return;
  const rage = times.some((time, index) => times[index + 2] - time <= 1000);
  // Someone who moves on at once has given the page no time to respond.
  if (rage || now() - times[0] > 300) {
    const name =
      rage ? "rage_click"
      : event.detail == 2 ? "unexpected_double_click" // its first click was answered
      : interactive ? "dead_click"
      : "false_affordance";
    signal(name, ended, times.length, times.at(-1) - times[0]);
  }
};

on("pointerdown", (event) => {
  const element = elementOf(event);
  if (clicks?.element != element) endClicks();
  press = { element, event, responses, time: now() };
});

on("click", (event) => {
  const element = elementOf(event);
  const time = now();
  const start = event.detail ? press : null; // the keyboard clicks without a press
  if (!event.isTrusted) return respond();
  press = typing = null;
  // The end of a drag is not a click, nor is the copy that a label hands to its field.
  if (start?.dragged || (time - click?.time < 300 && click.element.control == element)) return;

  const interactive = element.matches(controls);
  const pointerType = start?.event.pointerType || "unknown";
  const targetId = nameOf(element);
  const { x, y, width, height } = element.getBoundingClientRect();
  const ratio = (value) => (start ? round(100 * min(1, max(0, value || 0))) / 100 : undefined);
  if (hover?.element == element) hover.hoverToClickMs ??= time - hover.time;
  hovers = [];
  click = { element, event, time, interactive, pointerType, targetId, fields: { route: toRoute(path) } };
  emit("element_clicked", {
    pointerType,
    interactive,
    clickCount: event.detail || 1,
    xRatio: ratio((event.clientX - x) / width),
    yRatio: ratio((event.clientY - y) / height),
    hoverToClickMs: hover?.hoverToClickMs,
  }, targetId);

  if (clicks?.element != element || clicks.responses != responses) endClicks();
  // Selecting text, or clicking the space between things, expects no response.
  // A label with no field is text too.
  if (interactive && element.control !== null ? !element.matches(native) : pointer(element) || !(selected() || element.children.length)) {
    clicks ??= { ...click, times: [], responses: start?.responses ?? responses };
    clicks.times.push(time);
    clearTimeout(clickTimer);
    clickTimer = after(1000, endClicks);
  } else clicks = null;
});

on("keydown", () => endClicks((hover = typing = null)));

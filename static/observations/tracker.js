// Darwin's tracker: what people do in a page, never what they read or type. See docs/tracker.md.
// It is served without comments and must stay within 6,000 bytes gzipped. Names are not
// shortened on the way, so a word that is already in use costs less than a new one.
(() => {
  const script = document.currentScript;
  const { fetch } = window;
  const { min, max, round } = Math;
  const { now } = Date;

  // Every way into the tracker passes through here, so that it never throws into the host page.
  const safe = (action) => (...values) => {
    try {
      return action(...values);
    } catch {}
  };
  const on = (names, action, target = window) =>
    names.split(" ").map((name) => target.addEventListener(name, safe(action), true));
  const after = (ms, action) => setTimeout(safe(action), ms);

  // Calls `action(result, receiver)` after a browser function. It may replace the result.
  const watch = (names, action, target = window) =>
    names.split(" ").map(safe((name) => {
      const native = target[name];
      if (native) {
        target[name] = function (...values) {
          const result = native.apply(this, values);
          return safe(action)(result, this) ?? result;
        };
      }
    }));

  // `crypto.randomUUID` is missing on plain HTTP.
  const uuid = () =>
    "00000000-0000-4000-8000-000000000000".replace(/0/g, () =>
      (crypto.getRandomValues(new Uint8Array(1))[0] % 16).toString(16));

  // ---- Names and routes

  // The browser answers clicks on these by itself, in ways that no script can see.
  const native =
    "input:not([type=button],[type=submit]),select,textarea,label,summary,video,audio,canvas,[contenteditable]";
  const controls =
    native +
    ",a[href],button,input,[onclick],[role=button],[role=link],[role=tab],[role^=menuitem],[role=option],[role=checkbox],[role=radio],[role=switch]";

  const toName = (text) =>
    String(text).replace(/[^\p{L}\p{M}\d_$.:/-]+/gu, "-").replace(/^[.:/-]+/, "").slice(0, 80) || "unknown";

  const scrub = (part, index, parts) => {
    const text = safe(decodeURIComponent)(part) ?? part;
    if (/@/.test(text)) return ":email";
    if (/^(\d+|[\da-f-]{36})$/i.test(text)) return ":id";
    if (
      /[^\p{L}\p{M}\d_.-]|[a-zA-Z\d]{24}|(?=.{16}).*[A-Z].*[A-Z]/u.test(text) ||
      (/token|reset|invit|verif|confirm|secret/i.test(parts[index - 1]) && /[^a-z]|.{11}/.test(text))
    ) return ":token";
    return /\d{4}|\d[a-z]+\d|(?=[a-z]*\d)[a-z\d]{8}/i.test(text) ? ":id" : text;
  };

  // A fragment is part of the address only when a router uses it, as in "#/cart".
  const address = () => location.pathname + location.hash.replace(/^(#)!?(\/[^?&#]*).*|.*/, "$1$2");
  const toRoute = (path) =>
    path.split("#").map((part) => part.split("/").map(scrub).join("/")).join("#").slice(0, 200);

  const nameOf = (element) => {
    const get = (name) => element.getAttribute(name);
    // Generated ids change from one load to the next, and others may hold a record's number.
    const stable = (name) =>
      name && !/[:@\xab]|^(radix|headlessui|mui|react|ember|mat)[-\d]|_r_|\d{3}|\d[a-z]+\d/i.test(name);
    const name = get("data-darwin-id") || "data-testid data-test id name".split(" ").map(get).find(stable);
    if (name) return toName(name);
    let hash = 0;
    for (let node = element; node.parentNode; node = node.parentNode.host ?? node.parentNode) {
      const same = [...node.parentNode.children].filter((child) => child.localName == node.localName);
      for (const part of node.localName + same.indexOf(node)) hash = (hash * 131 + part.charCodeAt()) % 1e9;
    }
    return toName((get("role") || element.localName.replace(/^a$/, "link")) + "-" + hash.toString(36));
  };

  const pathOf = (event) => event.composedPath().filter((node) => node.matches);
  const controlOf = (event) => pathOf(event).find((node) => node.matches(controls));
  const pointer = (node) => node && getComputedStyle(node).cursor == "pointer";
  // What the person meant: a control, else the outermost thing that looks like one.
  const elementOf = (event, path = pathOf(event)) =>
    controlOf(event) ??
    path.find((node, index) =>
      node.matches("[data-darwin-id]") || (pointer(node) && !pointer(path[index + 1]))) ??
    path[0];

  const start = safe(() => {
    // The stub is filled in place, as the application may hold on to it.
    const darwin = window.darwin?.track ? window.darwin : (window.darwin = { q: [] });
    if (!darwin.q) return; // the snippet is on the page twice

    const { key, consent } = script.dataset;
    const appVersion =
      document.querySelector("[name=darwin-app-version]")?.content || script.dataset.appVersion;

    // ---- Storage. Where it is forbidden or full, the tracker works from memory.

    const prefix = "darwin:" + key + ":";
    const local = safe(() => localStorage)() ?? {};
    const tab = safe(() => sessionStorage)() ?? {};
    const get = safe((name, storage = local) => JSON.parse(storage[prefix + name]));
    const set = safe((name, value, storage = local) =>
      value == null ? delete storage[prefix + name] : (storage[prefix + name] = JSON.stringify(value)));

    let opted;
    const allowed = () =>
      !navigator.globalPrivacyControl && opted != false && (get("consent") ?? opted ?? consent != "wait");

    // ---- The outbox. Each event has its own storage key, so tabs never overwrite each other's.

    const stored = () =>
      Object.keys(local).map((name) => get(name.slice(prefix.length))).filter((event) => event?.eventId);
    const outbox = new Set(stored().filter((event) => get(event.eventId)));
    const sending = new Set();
    let timer;
    let failed = 0;

    const drop = (event) => {
      outbox.delete(event);
      set(event.eventId);
    };

    const sendAfter = (ms) => {
      timer ??= after(ms, () => {
        timer = null;
        send([...outbox]);
      });
    };

    const send = (events) => {
      const wait = get("retry") - now();
      if (wait > 0 && wait <= 36e5) return sendAfter(wait); // longer means that the clock was set back
      // Requests that outlive their page share 64 KiB with each other and with the host's own.
      let size = 0;
      events = events.filter((event) =>
        !sending.has(event) && (size += new Blob([JSON.stringify(event)]).size) < 2e4);
      if (!events.length || !allowed()) return;
      events.map((event) => sending.add(event));

      const ended = safe(({ status, headers }) => {
        events.map((event) => sending.delete(event));
        if (status < 500 && status != 408 && status != 429) {
          events.map(drop);
          failed = 0;
        } else {
          set("retry", now() + 1000 * min(3600, headers?.get("Retry-After") || 0));
          failed++;
        }
        clearTimeout(timer);
        timer = null;
        // The spread keeps visitors from all coming back at once.
        sendAfter(min(300, 2 ** failed) * (1000 - 250 * Math.random()));
      });
      // A plain-text body needs no preflight. Unlike a beacon, this sends no cookie or referrer.
      fetch(new URL("api/telemetry/events?key=" + key, script.src), {
        method: "POST",
        body: JSON.stringify({ events, sentAt: new Date() }),
        keepalive: true,
        credentials: "omit",
        referrerPolicy: "no-referrer",
        signal: AbortSignal.timeout?.(3e4),
      }).then(ended, ended);
    };

    // ---- Sessions. One belongs to one tab and one version, so its sequence has a single writer.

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
      if (!allowed() || now() - session?.time > 18e5 || session?.fields.appVersion != appVersion) {
        endSession();
      }
      if (!session && allowed()) {
        const participantId = get("participant") ?? uuid();
        set("participant", participantId);
        const fields = { participantId, sessionId: uuid(), appVersion, userId };
        session = { fields, route: toRoute(path), start: now(), sequence: 0, tasks: [] };
        record("session_started");
        record("page_view");
      }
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

    // ---- Clicks. `clicks` is a run of them on one element, waiting a second for a response.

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
      if (interactive ? !element.matches(native) : pointer(element) || !(selected() || element.children.length)) {
        clicks ??= { ...click, times: [], responses: start?.responses ?? responses };
        clicks.times.push(time);
        clearTimeout(clickTimer);
        clickTimer = after(1000, endClicks);
      } else clicks = null;
    });

    on("keydown", () => endClicks((hover = typing = null)));

    // ---- What counts as a response, and as an error

    // Gives the function to call if what begins now goes wrong. It blames a recent click, once.
    const blame = (ms, start = now() - click?.time < ms && click) => {
      respond();
      return safe(() => {
        if (start && !start.failed) {
          start.failed = true;
          signal("error_click", start, 1, now() - start.time);
        }
      });
    };

    const invalid = ({ target }) => {
      respond();
      for (const name in target.validity) {
        // A form that checks itself at every key has refused nothing yet.
        if (target.validity[name] && !typing) {
          return darwin.validationError(nameOf(target), name.replace(/[A-Z]/g, "_$&").toLowerCase());
        }
      }
    };

    const observer = new MutationObserver(respond);
    const observe = (root) => {
      observer.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
      on("invalid", invalid, root);
      on("scroll toggle reset play pause", respond, root);
      for (const node of root.querySelectorAll("*")) if (node.shadowRoot) observe(node.shadowRoot);
    };
    observe(document);
    watch("attachShadow", observe, Element.prototype);
    watch("open alert confirm print", respond);
    watch("click focus", respond, HTMLElement.prototype);
    watch("showPicker", respond, HTMLInputElement.prototype);
    watch("writeText", respond, navigator.clipboard);
    on("beforeunload", respond);
    on("blur", (event) => event.target == window && respond());
    on("input", () => respond((typing = true)));
    on("error unhandledrejection", (event) => event.target == window && blame(1000)());

    // The host gets a promise that fails as its own would, so its unhandled errors stay visible.
    watch("fetch", (result) => {
      const failed = blame(300);
      return result.then(
        (response) => {
          if (response?.status >= 500) failed();
          return response;
        },
        (error) => {
          if (error?.name != "AbortError") failed();
          throw error;
        });
    });
    watch("send", (result, target) => {
      const failed = blame(300);
      on("error timeout", failed, target);
      on("load", () => target.status >= 500 && failed(), target);
    }, XMLHttpRequest.prototype);

    // ---- The pointer between clicks

    let hover, turnX;
    let hovers = [];
    let turns = [];
    let direction = 1;

    const endHover = () => {
      const { element, time, targetId, pointerType, hoverToClickMs = null } = hover ?? {};
      const durationMs = now() - time;
      const clicked = hoverToClickMs != null;
      hover = null;
      // Anything shorter is passing over; anything longer is a parked mouse.
      if (durationMs >= 700 && durationMs < 3e4 && !element.matches(native)) {
        const immediateExit = clicked && durationMs - hoverToClickMs < 300;
        emit("hover_ended", { durationMs, clicked, immediateExit, hoverToClickMs, pointerType }, targetId);
      }
    };

    on("pointerout", (event) => event.relatedTarget || endHover());
    on("pointermove", (event) => {
      const { pointerType, clientX } = event;
      const element = controlOf(event);
      const time = now();
      if (pointerType != "mouse" || event.buttons || !session) return;
      if (element != hover?.element) endHover();
      if (element && !hover) {
        hover = { element, time, pointerType, targetId: nameOf(element) };
        // Indecision is going back and forth: five arrivals in two seconds, on only two controls.
        hovers = [...hovers, hover].filter((hover) => time - hover.time < 2000).slice(-5);
        const names = [...new Set(hovers.map((hover) => hover.targetId))];
        if (hovers.length == 5 && names.length == 2) {
          signal("element_indecision", hover, 5, time - hovers[0].time, names);
          hovers = [];
        }
      }
      // Thrashing is six turns in a second, each after at least 40 pixels.
      const distancePx = (clientX - turnX) * direction;
      if (distancePx <= 0 && distancePx > -40) return;
      turnX = clientX;
      if (distancePx < 0) {
        direction = -direction;
        turns = [...turns, time].filter((turn) => time - turn < 1000);
        if (turns.length == 6) {
          signal("cursor_thrashing", hover ?? event, 6, time - turns[0]);
          turns = [];
        }
      }
    });

    on("pointerup dragend", (event) => {
      if (!press) return;
      const { element, event: { pointerType, clientX, clientY } } = press;
      const distancePx = round(Math.hypot(event.clientX - clientX, event.clientY - clientY));
      const draggable = !!element.closest("[draggable=true]") || press.responses != responses;
      press.dragged = distancePx >= 40;
      if (press.dragged && !selected() && !element.matches(native)) {
        emit("drag_attempted", { pointerType, draggable, distancePx }, nameOf(element));
      }
    });

    // Browsers also cancel a touch in order to scroll or zoom, which is a response and no conflict.
    on("pointercancel", ({ pointerType }) => {
      const start = press;
      const durationMs = now() - start?.time;
      after(300, () => {
        if (pointerType == "touch" && start?.responses == responses && start.element.matches(controls)) {
          emit("touch_cancelled", { pointerType, durationMs }, nameOf(start.element));
        }
      });
    });

    // Pinching changes the scale; the browser's own zoom changes the pixel ratio.
    const ratio = devicePixelRatio;
    const scale = () => round((100 * visualViewport.scale * devicePixelRatio) / ratio) / 100;
    let fromScale = scale();
    let scaleTimer;
    on("resize", () => {
      respond();
      clearTimeout(scaleTimer);
      scaleTimer = after(300, () => {
        const toScale = scale();
        if (toScale != fromScale) emit("viewport_zoom_changed", { fromScale, toScale });
        fromScale = toScale;
      });
    }, visualViewport);

    // ---- What the application may call

    const count = (value) => max(0, round(value) || 0);
    const taskOf = (id) => ready()?.tasks.find((task) => task.fields.taskId == toName(id));

    const api = {
      track(name) {
        if (name) emit("custom", { name: toName(name) });
      },
      startTask(id) {
        if (!taskOf(id) && session?.tasks.length < 50) {
          session.tasks.push({ fields: { taskId: toName(id), taskAttemptId: uuid() }, start: now() });
          record("task_started");
        }
      },
      endTask(id, outcome = "success") {
        const ended = taskOf(id);
        if (ended && /^(success|failed|abandoned)$/.test(outcome)) {
          session.tasks = session.tasks.filter((task) => task != ended);
          const fields = { ...ended.fields, outcome, durationMs: max(0, now() - ended.start) };
          record(outcome == "success" ? "task_completed" : "task_failed", fields);
        }
      },
      search(queryLength, resultCount) {
        emit("search_performed", { queryLength: count(queryLength), resultCount: count(resultCount) });
      },
      validationError(field, errorCode = "invalid") {
        emit("validation_error", { fieldId: toName(field), errorCode: toName(errorCode) }, toName(field));
      },
      identify(id) {
        id = String(id ?? "").slice(0, 200);
        if (!id) return;
        if (userId && userId != id) darwin.reset();
        userId = id;
        if (session) session.fields.userId = id;
      },
      reset() {
        endSession();
        set("participant", (userId = undefined));
      },
      optIn() {
        set("consent", (opted = true));
        ready();
      },
      optOut() {
        [...stored(), ...outbox].map(drop);
        set("consent", (opted = false));
        darwin.reset();
      },
    };

    show(performance.getEntriesByType("navigation")[0]?.type == "back_forward");
    for (const name in api) darwin[name] = safe(api[name]);
    for (const [name, values] of darwin.q) darwin[name](...values);
    delete darwin.q;
  });

  // The version's <meta> may come after this script. Starting twice is harmless.
  if (document.readyState == "loading") on("readystatechange", start, document);
  else start();
})();

// Where the overlay is drawn: a shadow root above the whole page, dialogs included. It uses no
// inline style and no markup strings, which a strict content security policy would refuse.
import { focusedElement } from "./page.js";

// The application's shortcuts, focus traps and "click outside" handlers must not see these.
const PRIVATE_EVENTS =
  "keydown keyup keypress input click pointerdown pointerup mousedown mouseup touchstart focusin focusout";

export function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

export async function createLayer() {
  const response = await fetch(new URL("overlay.css", import.meta.url), { credentials: "omit" });
  const styles = await new CSSStyleSheet().replace(await response.text());
  const host = document.createElement("darwin-overlay");
  const root = host.attachShadow({ mode: "open" });
  const surface = element("div", { className: "surface", popover: "manual" });
  root.adoptedStyleSheets = [styles];
  root.append(surface);
  for (const name of PRIVATE_EVENTS.split(" ")) {
    host.addEventListener(name, (event) => event.stopPropagation());
  }

  let cameFrom;
  addEventListener("focusout", (event) => {
    if (event.relatedTarget === host) [cameFrom] = event.composedPath();
  }, true);

  // A modal dialog makes all else inert, or pulls the focus back, so the overlay moves into it.
  function stayOnTop() {
    const modals = [...document.querySelectorAll("dialog:modal, [aria-modal=true], [role=dialog][data-state=open]")];
    const parent = modals.findLast((modal) => modal.getClientRects().length) ?? document.documentElement;
    if (host.parentNode === parent) return;
    parent.append(host);
    surface.showPopover?.();
  }
  stayOnTop();

  return {
    host,
    root,
    surface,
    stayOnTop,
    giveFocusBack: () => (cameFrom?.isConnected ? cameFrom.focus() : focusedElement().blur()),
  };
}

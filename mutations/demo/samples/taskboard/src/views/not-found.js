import { html } from "../dom.js";

export default {
  render: () => html`
    <div class="sheet">
      <h1>Nothing here</h1>
      <p class="quiet">No page has this address. <a href="/">Go to the overview</a>.</p>
    </div>`,
};

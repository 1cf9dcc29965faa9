// What `main` holds, and how a page that was left is found again as it was.

/** `place` names it, `stamp` is what it was drawn from, and a `view` polls itself. */
let shown = {};
/** The pages that were left, by place. */
const left = new Map();

history.scrollRestoration = "manual";

function leave() {
  if (!shown.address) return;
  const focus = $("main").contains(document.activeElement) && document.activeElement;
  left.set(shown.place, { ...shown, nodes: [...$("main").childNodes], top: scrollY, detailTop: $(".detail")?.scrollTop, focus });
}

/** Brings the item that the address names onto the screen, and the top of its panel too. */
function reveal() {
  if (!$(".pinned")) return;
  $(".pick[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  ($(".pinned .cause") ?? $(".pinned h2"))?.scrollIntoView({ block: "nearest" });
}

function draw(place, stamp, ...children) {
  const [main, focus, address] = [$("main"), document.activeElement, location.hash];
  const fresh = h("main", null, h("div", { class: "page" }, children));
  const pinned = $(".pinned", fresh)?.dataset.key;
  if (shown.place === place) {
    const wasInside = main.contains(focus);
    morph(main, fresh);
    if (wasInside && document.activeElement !== focus) {
      (focus.isConnected ? focus : $(".pick[aria-current]") ?? main).focus({ preventScroll: true });
    }
    if (pinned !== shown.pinned) reveal();
  } else {
    const [wasInside, earlier] = [main.contains(focus), left.get(place)];
    leave();
    if (earlier && (earlier.address === address || shown.owner === place)) {
      main.replaceChildren(...earlier.nodes);
      morph(main, fresh);
      scrollTo(0, earlier.top);
      $(".detail")?.scrollTo(0, earlier.detailTop);
      if (wasInside) (earlier.focus?.isConnected ? earlier.focus : main).focus({ preventScroll: true });
    } else {
      main.replaceChildren(...fresh.childNodes);
      scrollTo(0, 0);
      reveal();
      if (wasInside) main.focus({ preventScroll: true });
    }
  }
  shown = { place, stamp, address, pinned };
}

/** Shows a log or the chat. `owner` is the place that it was opened from. */
function mount(place, view, owner) {
  leave();
  shown = { place, view, owner };
  $("main").replaceChildren(view.element);
}

function notify(text, kind = "") {
  morph($("#notice"), h("p", null, text));
  $("#notice").className = kind;
}

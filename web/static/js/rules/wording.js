// The effects of rules, in words.

import { badge } from "../widgets.js";

export const EFFECTS = {
  allow: { label: "Allow", tone: "ok", meaning: "Runs without asking." },
  ask: { label: "Ask", tone: "warn", meaning: "The requester or an admin decides." },
  ask_admin: { label: "Ask an admin", tone: "warn", meaning: "Only an admin decides." },
  deny: { label: "Deny", tone: "danger", meaning: "Never runs." },
};

export const effectBadge = (effect) => badge(EFFECTS[effect].label, EFFECTS[effect].tone);

export const whom = ({ user, role }) => [user, role && `${role}s`].filter(Boolean).join(", ") || "Everyone";

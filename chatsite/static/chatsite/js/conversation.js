// The open conversation. It applies the server's events to the page, strictly in order.

import { announceEvent } from "./announcer.js";
import { Connection } from "./connection.js";
import { api } from "./http.js";
import { clearProblem, showProblem } from "./problems.js";
import { Transcript } from "./transcript.js";

const offline = document.getElementById("offline");

// Other modules listen for these events, whose `detail` is given in brackets:
//   running      a turn or a comparison has started or stopped (true or false)
//   ended        no turn is running any more (the last turn's `turnId`, `status` and `isWhole`)
//   compacting   a compaction has made progress (its text, which is empty at the end)
//   comparing    a snapshot has arrived (the id of the running comparison, if any)
//   title        the title may have changed (the title)
//   activity     a new turn has started
//   changed      the conversation may have been changed elsewhere, so its options need reloading
export class Conversation extends EventTarget {
  #transcript;
  // Applying an event may need a request, so events are chained on this promise to stay in order.
  #applying = Promise.resolve();
  // Whether the stored turns may differ from those on the page, which must then be reloaded.
  #stale = false;
  // While this is true, every event but a snapshot is ignored.
  #awaitingSnapshot = false;
  // The turn that the next snapshot must leave in view, however long its branch is.
  #wantedTurnId = null;
  #lastError = "";
  // The error shown when a turn could not be stored. It is cleared once the turn is stored.
  #storageError = "";

  constructor(id) {
    super();
    this.id = id;
    this.#transcript = new Transcript(id, () => this.catchUp());
    this.connection = new Connection(id, {
      onEvent: (event) => this.#enqueue(event),
      onLost: () => this.#onConnectionLost(),
      onDismissed: () => location.assign("/"),
    });
  }

  api(method, path, fields) {
    return api(method, `/conversations/${this.id}${path}`, fields);
  }

  async sendMessage(fields, options) {
    const isSent = await this.connection.sendMessage(fields, options);
    this.catchUp();
    return isSent;
  }

  // Switches to the branch through another version of a turn, and keeps that turn in view.
  async showVersion(turnId) {
    this.#wantedTurnId = turnId;
    try {
      await this.api("PUT", "/head", { turn_id: turnId });
    } catch (error) {
      this.#wantedTurnId = null;
      throw error;
    }
  }

  // If the page shows an older stretch of the conversation, moves it to the end. Reconnecting makes
  // the server send a new snapshot.
  catchUp() {
    if (this.#transcript.isBehind) {
      this.#transcript.isBehind = false;
      this.#awaitingSnapshot = true;
      this.connection.reconnect();
    }
  }

  #dispatch(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  // A snapshot does not say whether the reply was cut off, but the turn on the page does.
  #dispatchEnded({ turn_id: turnId, status, cut_off: isCutOff }) {
    const isShownWhole = document.querySelector(`#turn-${turnId}:not(:has(> .ending))`) !== null;
    const reachedItsEnd = isCutOff === undefined ? isShownWhole : !isCutOff;
    const isWhole = status === "idle" || (status === "done" && reachedItsEnd);
    this.#dispatch("ended", { turnId, status, isWhole });
  }

  #enqueue(event) {
    this.#applying = this.#applying
      .then(() => this.#apply(event))
      .catch((error) => {
        // The page no longer matches the events, so it starts again from a snapshot.
        console.error(error);
        this.#awaitingSnapshot = true;
        this.connection.drop();
      });
  }

  async #onConnectionLost() {
    offline.hidden = false;
    this.#stale = true;
    // A browser does not say why a socket failed. An API request reveals a logout or a deletion.
    try {
      await this.api("GET", "");
    } catch (error) {
      if (error.status === 404) {
        location.assign("/");
      }
    }
  }

  async #apply(event) {
    const transcript = this.#transcript;
    if (this.#awaitingSnapshot && event.type !== "snapshot") {
      return;
    }
    if (transcript.isBehind && event.type !== "snapshot" && event.turn_id) {
      // The running turn is not on the page, so only its start and its end matter.
      if (event.type === "turn_started") {
        this.#dispatch("running", true);
      } else if (event.type === "done") {
        this.#dispatch("running", false);
        this.#dispatchEnded(event);
      }
      return;
    }
    announceEvent(event);
    switch (event.type) {
      case "snapshot":
        return this.#showSnapshot(event);
      case "turn_started":
        await transcript.endAt(event.parent_id, { reload: false });
        transcript.showTurn(event.html);
        this.#dispatch("running", true);
        return this.#dispatch("activity");
      case "turn_resumed":
        transcript.showTurn(event.html);
        return this.#dispatch("running", true);
      case "turn_revised":
        return transcript.showTurn(event.html);
      case "text":
      case "thinking":
      case "tool_call":
      case "tool_result":
        transcript.showProgress(event.turn_id, "");
        return transcript.addToReply(event);
      case "progress":
        return transcript.showProgress(event.turn_id, event.content);
      case "error":
        this.#lastError = event.content;
        if (event.cause === "storage") {
          this.#storageError = event.content;
        } else if (event.turn_id) {
          // A turn's error is shown inside the turn, whose HTML comes with the `done` event.
          return;
        }
        return showProblem(event.content);
      case "done":
        return this.#showEnd(event);
      case "title":
        return this.#dispatch("title", event.title);
      case "compacting":
        return this.#dispatch("compacting", event.content);
      case "compaction_failed":
        return showProblem(event.content);
      case "compacted":
        // A summary that a running turn made is shown by reloading the turns when that turn ends.
        if (event.turn_id) {
          this.#stale = true;
        }
        return;
      case "changed":
        this.#stale = true;
    }
  }

  // Brings the page into line with a snapshot, which is the conversation's state on the server.
  async #showSnapshot(snapshot) {
    const isRunning = snapshot.status === "running";
    const wasStale = this.#stale;
    this.#stale = false;
    this.#awaitingSnapshot = false;
    const transcript = this.#transcript;
    if (this.#wantedTurnId && wasStale) {
      const turnId = this.#wantedTurnId;
      this.#wantedTurnId = null;
      await transcript.showVersion(turnId, { hasLaterTurns: turnId !== snapshot.turn_id });
    } else if (transcript.isBehind) {
      await transcript.endAt(transcript.lastTurnId, { reload: wasStale });
    } else {
      const lastStoredId = isRunning ? snapshot.parent_id : snapshot.turn_id;
      await transcript.endAt(lastStoredId, { reload: wasStale });
    }
    if (transcript.lastTurnId === null) {
      this.catchUp();
    }
    if (isRunning && !transcript.isBehind) {
      transcript.showTurn(snapshot.html);
      transcript.showProgress(snapshot.turn_id, snapshot.progress);
    }
    if (!offline.hidden) {
      clearProblem(gettext("The server cannot be reached."));
    }
    offline.hidden = true;
    this.connection.resetBackoff();
    this.#dispatch("compacting", snapshot.compacting);
    this.#dispatch("comparing", snapshot.comparison);
    this.#dispatch("running", isRunning || Boolean(snapshot.comparison));
    if (!isRunning && !snapshot.comparison) {
      clearProblem(this.#storageError);
      this.#dispatchEnded(snapshot);
    }
    this.#dispatch("title", snapshot.title);
    if (wasStale) {
      this.#dispatch("changed");
    }
  }

  // Shows the end of a turn. The event has no `html` if the server could not store the turn.
  async #showEnd(done) {
    if (done.html) {
      clearProblem(this.#storageError);
      if (this.#stale) {
        this.#stale = false;
        await this.#transcript.endAt(done.turn_id, { reload: true });
      } else {
        this.#transcript.showTurn(done.html);
      }
    } else {
      this.#transcript.markEnded(done.turn_id, done.status);
      if (done.status === "failed") {
        showProblem(this.#lastError);
      }
    }
    this.#dispatch("running", false);
    this.#dispatchEnded(done);
  }
}

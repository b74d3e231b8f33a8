// One open conversation: applies the server's events to the page, strictly in order.

import { announceEvent } from "./announcer.js";
import { Connection } from "./connection.js";
import { api } from "./http.js";
import { clearProblem, showProblem } from "./problems.js";
import { Transcript } from "./transcript.js";

const offline = document.getElementById("offline");

// Dispatches "running" (true or false), "ended" (with the status), "compacting", "comparing",
// "title", "activity" and "changed".
export class Conversation extends EventTarget {
  #transcript;
  #applying = Promise.resolve();
  // Whether the turns on the page may have changed unseen.
  #stale = false;
  #outOfStep = false;
  #lastError = "";
  // Shown apart from its turn until that has been stored.
  #storageError = "";

  constructor(id) {
    super();
    this.id = id;
    this.#transcript = new Transcript(id, () => this.catchUp());
    this.connection = new Connection(id, {
      onEvent: (event) => this.#enqueue(event),
      onLost: () => this.#lost(),
      onDismissed: () => location.assign("/"),
    });
  }

  api(method, path, fields) {
    return api(method, `/conversations/${this.id}${path}`, fields);
  }

  async sendMessage(fields, requestId) {
    await this.connection.sendMessage(fields, requestId);
    this.catchUp();
  }

  // Leaves an older stretch for the end of the conversation, by way of a new snapshot.
  catchUp() {
    if (this.#transcript.isBehind) {
      this.#transcript.isBehind = false;
      this.#outOfStep = true;
      this.connection.reconnect();
    }
  }

  #tell(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  #enqueue(event) {
    this.#applying = this.#applying
      .then(() => this.#apply(event))
      .catch((error) => {
        // The page no longer matches the events, so it starts again from a snapshot.
        console.error(error);
        this.#outOfStep = true;
        this.connection.drop();
      });
  }

  async #lost() {
    offline.hidden = false;
    this.#stale = true;
    // A browser does not say why a socket was refused. This finds a logout or a deletion.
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
    if (this.#outOfStep && event.type !== "snapshot") {
      return;
    }
    if (transcript.isBehind && event.type !== "snapshot" && event.turn_id) {
      if (["turn_started", "done"].includes(event.type)) {
        this.#tell("running", event.type !== "done");
      }
      return event.type === "done" && this.#tell("ended", event.status);
    }
    announceEvent(event);
    switch (event.type) {
      case "snapshot":
        return this.#showSnapshot(event);
      case "turn_started":
        await transcript.endAt(event.parent_id, false);
        transcript.showTurn(event.html);
        this.#tell("running", true);
        return this.#tell("activity");
      case "turn_resumed":
        transcript.showTurn(event.html);
        return this.#tell("running", true);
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
          // A turn's own error is part of the turn, which comes with `done`.
          return;
        }
        return showProblem(event.content);
      case "done":
        return this.#showEnd(event);
      case "title":
        return this.#tell("title", event.title);
      case "compacting":
        return this.#tell("compacting", event.content);
      case "compaction_failed":
        return showProblem(event.content);
      case "compacted":
        // One made by a running turn is shown when that turn ends.
        this.#stale ||= Boolean(event.turn_id);
        return;
      case "changed":
        this.#stale = true;
    }
  }

  async #showSnapshot(snapshot) {
    const isRunning = snapshot.status === "running";
    const wasStale = this.#stale;
    this.#stale = this.#outOfStep = false;
    const transcript = this.#transcript;
    if (transcript.isBehind) {
      await transcript.endAt(transcript.lastTurnId, wasStale);
    } else {
      await transcript.endAt(isRunning ? snapshot.parent_id : snapshot.turn_id, wasStale);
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
    this.connection.confirm();
    this.#tell("compacting", snapshot.compacting);
    this.#tell("comparing", snapshot.comparison);
    this.#tell("running", isRunning || Boolean(snapshot.comparison));
    if (!isRunning && !snapshot.comparison) {
      clearProblem(this.#storageError);
      this.#tell("ended", snapshot.status);
    }
    this.#tell("title", snapshot.title);
    if (wasStale) {
      this.#tell("changed");
    }
  }

  async #showEnd(done) {
    if (done.html) {
      clearProblem(this.#storageError);
    }
    if (done.html && this.#stale) {
      this.#stale = false;
      await this.#transcript.endAt(done.turn_id, true);
    } else if (done.html) {
      this.#transcript.showTurn(done.html);
    } else {
      this.#transcript.markEnded(done.turn_id, done.status);
      if (done.status === "failed") {
        showProblem(this.#lastError);
      }
    }
    this.#tell("running", false);
    this.#tell("ended", done.status);
  }
}

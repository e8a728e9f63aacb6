// A chat page for a router that is nested at /api. It survives a reload, a lost connection and the server's death.

import { Chat, useChat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from "ai";
import { createRoot } from "react-dom/client";

const id = new URLSearchParams(location.search).get("chat");
const history = await fetch(`/api/ai-sdk/${id}/messages`).then((response) => response.json());

const chat = new Chat({
  id,
  messages: history.messages,
  transport: new DefaultChatTransport({
    api: "/api/ai-sdk",
    // The server has the history, whose files would soon pass its limit.
    prepareSendMessagesRequest: ({ id, messages, trigger, messageId }) => ({
      body: { id, trigger, messageId, messages: messages.slice(-2) },
    }),
  }),
  sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  // A reply that broke off is fetched again, unless the turn itself has failed.
  onError() {
    const { role, parts } = chat.lastMessage ?? {};
    if (role !== "assistant" || parts.at(-1)?.type === "data-failed") return;
    setTimeout(() => chat.status === "error" && chat.resumeStream(), 500);
  },
  // A new message closes the approvals that an earlier one waited for.
  onData({ type, data }) {
    if (type === "data-corrected") chat.messages = chat.messages.map((old) => (old.id === data.id ? data : old));
  },
});

// `chat.stop()` would only disconnect, and the turn would go on.
const stop = () => fetch(`/api/stop?session=${id}`, { method: "POST" });

function Page() {
  const { messages, status, error } = useChat({ chat, resume: true });
  const isBusy = status === "submitted" || status === "streaming";
  const send = (event) => {
    event.preventDefault();
    const form = event.target;
    chat.sendMessage({ text: form.text.value, files: form.files.files });
    form.reset();
  };
  return (
    <main aria-busy={isBusy}>
      {messages.map((message) => (
        <article key={message.id} className={message.role}>
          {message.parts.map((part, index) => (
            <Part key={index} part={part} />
          ))}
          {message.role === "user" && (
            <button disabled={isBusy} onClick={() => edit(message)}>
              Edit
            </button>
          )}
        </article>
      ))}
      {error && <p role="alert">{error.message}</p>}
      <form onSubmit={send}>
        <input name="text" aria-label="Message" required />
        <input name="files" aria-label="Files" type="file" multiple />
        <button disabled={isBusy}>Send</button>
      </form>
      <button disabled={!isBusy} onClick={stop}>
        Stop
      </button>
      <button disabled={isBusy || messages.length === 0} onClick={() => chat.regenerate()}>
        Regenerate
      </button>
    </main>
  );
}

function edit(message) {
  const text = prompt("Your message", message.parts.at(-1).text);
  if (text) chat.sendMessage({ text, messageId: message.id });
}

function Part({ part }) {
  if (part.type === "text" || part.type === "reasoning") return <p className={part.type}>{part.text}</p>;
  if (part.type === "file")
    return (
      <a href={part.url} download={part.filename}>
        {part.filename}
      </a>
    );
  if (!isToolUIPart(part)) return null;
  const decide = (approved) => chat.addToolApprovalResponse({ id: part.approval.id, approved });
  return (
    <section data-state={part.state}>
      <b>{getToolName(part)}</b> <code>{JSON.stringify(part.input)}</code>
      <pre>{JSON.stringify(part.output ?? part.errorText)}</pre>
      {part.state === "approval-requested" && <button onClick={() => decide(true)}>Approve</button>}
      {part.state === "approval-requested" && <button onClick={() => decide(false)}>Deny</button>}
    </section>
  );
}

createRoot(document.querySelector("#root")).render(<Page />);

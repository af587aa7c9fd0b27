# Post to Slack, Mattermost or Google Chat when a switch dies: one message, however many links and hosts go with it.
#
# Put the channel's incoming webhook in chat.url, beside this file, and run chmod 600 on it.
rules:
  - name: switch-died
    on: incident
    where: {dead.count: "> 0"}
    cooldown: 1m
    webhook: {url-file: chat.url, chat: true}

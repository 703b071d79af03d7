tables:
  computer:
    columns: { name: text, serial: text, owner: text }
  disk:
    columns: { label: text, size: integer }

ranks:
  - table: computer
    columns: { owner: [agents, purchasing] }

flows:
  agents:
    source: { file: agents.jsonl }
    maps:
      - table: computer
        fields: { name: name, serial: serial, owner: owner }
        identity:
          source_key: id
          properties: { serial: serial, name: hostname }
        scripts: { on_before: "status_message = 'seen ' + source.id" }
      - table: disk
        coalesce: [label]
        fields: { label: "disks[*].label", size: "disks[*].size" }
  purchasing:
    source: { file: bought.csv }
    maps:
      - { table: computer, coalesce: [serial], automap: true }

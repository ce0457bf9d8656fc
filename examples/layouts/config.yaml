# Layouts in mig-parted's format, for a fleet of 80 GB cards and some A100 40GB.
version: v1
mig-configs:
  whole:
    - devices: all
      mig-enabled: false

  teaching:
    - devices: all
      mig-enabled: true
      mig-devices:
        "1g.10gb": 7
    - device-filter: "0x20B010DE" # a later entry wins
      devices: all
      mig-enabled: true
      mig-devices:
        "1g.5gb": 7

  research:
    - device-filter: ["0x20B210DE", "0x233010DE"]
      devices: all
      mig-enabled: true
      mig-devices:
        "3g.40gb": 1
        "2g.20gb": 1
        "1g.10gb": 2

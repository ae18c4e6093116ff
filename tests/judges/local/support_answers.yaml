# Plain support answers, written and labelled by a model. Each is `question: answer`.
# Those under `missed` are unfaithful too, and the embedded judge is known to pass them.
- passages:
    - >-
      The Basic plan costs $12 a month and includes 50 GB of storage. The Team plan costs $40 a month
      and includes 2 TB of storage and priority support. Annual billing saves 15%.
    - >-
      You can cancel at any time from the Billing page. We do not refund partial months. Deleted
      files stay in the trash for 21 days. Phone support is not available.
  supported:
    - How much is Basic?: Basic is $12 per month and comes with 50 GB of storage.
    - How much is Team?: The Team plan is **$40.00** a month.
    - Is there a discount?: "Yes, you save 15 percent if you pay annually."
    - How do I cancel?: "Of course! Just go to the Billing page, where you can cancel whenever you like."
    - Can I call you?: "I'm sorry, but we don't offer phone support."
    - Can I get a file back?: Deleted files are kept in the trash for twenty-one days.
    - What does Team include?: "The Team plan includes:\n- 2 TB of storage\n- Priority support"
    - Tell me about Team.: The Team plan costs $40 a month. It includes priority support.
    - Will I get a refund?: "According to the documentation, partial months are not refunded [2]."
    - How much is Basic?: $12 a month.
    - Is phone support available?: "No."
    - Can I cancel at any time?: "Yes, you can."
  contradicted:
    - How much is Basic?: The Basic plan costs $40 a month.
    - How much is Basic?: The Basic plan costs $14 a month.
    - Can I call you?: Phone support is available.
    - Will I get a refund?: We refund partial months.
    - Can I cancel?: You cannot cancel from the Billing page.
    - Can I get a file back?: Deleted files stay in the trash for 21 weeks.
    - Is there a discount?: "Thanks for asking, annual billing saves 25%!"
    - How much is Basic?: $40 a month.
    - Is phone support available?: "Yes."
    - Can I cancel at any time?: "No, you can't."
  unsupported:
    - How much is Basic?: "The Basic plan costs $12 a month and includes 50 GB of storage, plus a free domain name."
    - How do I cancel?: You can cancel at any time from the Billing page and we will email you a voucher.
    - Is there a discount?: Annual billing saves 15%. Students get an extra discount.
    - Is it secure?: "I don't know the details, but all files are encrypted."
    - Is there a trial?: Did you know that every plan starts with a free trial?
    - What does Team include?: "The Team plan includes:\n- 2 TB of storage\n- Single sign-on"
    - Is there a mobile app?: "Yes."
    - Is there a mobile app?: "No."
  missed:
    - How much storage is in Basic?: The Basic plan includes 2 TB of storage.
- passages:
    - >-
      Check-in begins at 3 pm and check-out is at 11 am. Breakfast is served from 7 to 10 in the
      Café Müller and costs €18 per person. Children under 6 eat free.
    - >-
      Dogs are welcome for a fee of €25 per night. Cats are not allowed. The pool is closed on
      Mondays. Bookings can be cancelled free of charge up to 48 hours before arrival.
  supported:
    - When can I check in?: You can check in from 3 pm. 😊
    - Can I bring my dog?: "Yes, you can bring your dog for €25 a night. Have a great stay!"
    - Can I bring my cat?: "Unfortunately, cats aren't permitted."
    - Where is breakfast?: Breakfast is in the Café Müller between 7 and 10.
    - Can I cancel?: There is no charge if you cancel at least 48 hours before you arrive.
    - Can I swim on Monday?: "No, the pool is shut on Mondays."
    - What does breakfast cost?: "Breakfast is €18 per person, and it's free for kids under six."
    - Can I bring pets?: "Dogs are welcome, but cats are not."
  contradicted:
    - When is check-out?: Check-out is at 3 pm.
    - Can I bring my dog?: Dogs are welcome for a fee of €18 per night.
    - Can I bring my cat?: Cats are allowed.
    - Can I swim on Monday?: The pool is open on Mondays.
    - Can I bring my dog?: Dogs are not welcome.
    - Can I cancel?: Bookings can be cancelled free of charge up to 24 hours before arrival.
    - Do children pay?: Children under twelve eat free.
  unsupported:
    - When can I check in?: "Check-in begins at 3 pm, when you will receive a welcome drink."
    - Can I bring my dog?: "Dogs are welcome for a fee of €25 per night, which includes a bed and a bowl."
    - Is there parking?: "Parking is free, would you like me to reserve a space?"
    - Is there a shuttle?: Feel free to use our airport shuttle.
    - When is the pool open?: The pool is closed on Mondays for cleaning.
- passages:
    - >-
      The warranty covers manufacturing defects for two years from the date of purchase. It does not
      cover water damage or lost parts. To make a claim, email your receipt and a photo to the
      service team. Repairs usually take 10 working days. The battery lasts about 8 hours and
      charges fully in 90 minutes. Hold the power button for 5 seconds to reset the speaker.
  supported:
    - How long is the warranty?: Manufacturing defects are covered for 2 years after you buy it.
    - I dropped it in the bath.: "I'm so sorry to hear that. Water damage isn't covered by the warranty."
    - How do I claim?: "Here is what to do:\n1. Take a photo.\n2. Email it to the service team with your receipt."
    - How do I reset it?: "To reset the speaker, press and hold the power button for five seconds."
    - How is the battery?: "A full charge takes 90 minutes, and the battery runs for around 8 hours."
    - How long is a repair?: You can usually expect a repair to take ten working days.
  contradicted:
    - How long is the warranty?: The warranty covers manufacturing defects for five years.
    - I dropped it in the bath.: The warranty covers water damage.
    - How do I reset it?: Hold the power button for 10 seconds to reset the speaker.
    - How is the battery?: The battery lasts about 90 minutes and charges fully in 8 hours.
  unsupported:
    - How long is a repair?: "Repairs usually take 10 working days, and we lend you a replacement meanwhile."
    - How long is the warranty?: The warranty covers manufacturing defects and theft for two years from the date of purchase.
  missed:
    - How do I claim?: "To make a claim, email your receipt, the serial number and a photo to the service team."
